"""What the REST API shows of a coordinator."""

from typing import Literal

from pydantic import BaseModel

from lowtide.status import Status
from lowtide_coordinator.cap import CapStatus


class RunView(BaseModel):
    id: int
    name: str
    state: Literal["queued", "running", "paused", "stopped", "failed", "finished"]
    error: str | None
    submitted: str
    folder: str
    progress: Status | None


class Overview(BaseModel):
    run: RunView | None  # the present one, or else the latest
    queued: int
    agents_online: int
    cap: CapStatus | None
    trouble: str | None


class AgentView(BaseModel):
    name: str
    state: Literal["online", "offline", "revoked"]
    enrolled: str
    last_seen: str | None  # if it has left since the coordinator started
    region: str | None
    samples: int | None
    meter: str | None  # None if its energy is modelled
    battery: float | None  # its charge above the reserve, from 0 to 1; None on mains power
    in_run: Literal["working", "waiting", "excluded", "refused"] | None
    reason: str  # the screen's, or why the run refused it


class Token(BaseModel):
    join: str
    address: str
    expires: str
    uses: int
