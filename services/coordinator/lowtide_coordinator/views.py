"""What the REST API shows of a coordinator."""

from typing import Literal

from pydantic import BaseModel

from lowtide.status import Status
from lowtide_coordinator.cap import CapStatus

RunState = Literal["scheduled", "queued", "running", "paused", "stopped", "failed", "finished"]


class RunView(BaseModel):
    id: int
    name: str
    state: RunState
    error: str | None
    submitted: str
    folder: str
    progress: Status | None
    every: str | None
    due: str | None  # if a schedule made it
    promotion: str | None  # whether its model was promoted, and why


class Overview(BaseModel):
    run: RunView | None  # the present one, or else the latest
    queued: int
    scheduled: RunView | None  # the one that is due next
    agents_online: int
    agents_enrolled: int  # and not revoked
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


class SignIn(BaseModel):
    token: str  # it can read, and pause, resume and stop runs
    expires: str


class Token(BaseModel):
    join: str
    address: str
    expires: str
    uses: int
