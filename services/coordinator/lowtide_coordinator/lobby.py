"""The agents that are connected now, in a run or between runs: one session for each name."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from lowtide.messages import Battery, Client, Job

# Joining costs the coordinator far more than the agent, so each may do it only so often.
JOINS_AT_ONCE = 60
JOINS_A_SECOND = 2


@dataclass(frozen=True)
class Welcome:
    run_id: str = ""
    open_jobs: tuple[Job, ...] = ()
    refusal: str = ""


@dataclass(frozen=True)
class End:
    finished: bool
    last: bool


@dataclass(frozen=True)
class Reload:
    run_id: str


@dataclass(frozen=True)
class Hangup:
    kind: Literal["redial", "refused", "revoked"]
    text: str


@dataclass
class Session:
    client: Client
    instance: str
    battery: Battery | None = None  # as it last said
    loaded_for: str = ""  # the run for which it loaded its data, if it can do so again
    queue: asyncio.Queue[Welcome | Job | End | Reload | Hangup] = field(default_factory=asyncio.Queue)
    refusal: str = ""  # why it is not in the present run

    def tell(self, item: Welcome | Job | End | Reload | Hangup) -> None:
        self.queue.put_nowait(item)


class Lobby:
    def __init__(self) -> None:
        self.sessions: dict[str, Session] = {}
        self.left_s: dict[str, float] = {}
        self._paid_until_s: dict[str, float] = {}

    def may_join(self, name: str) -> bool:
        now_s = time.monotonic()
        paid_until_s = max(self._paid_until_s.get(name, now_s), now_s) + 1 / JOINS_A_SECOND
        if allowed := paid_until_s - now_s <= JOINS_AT_ONCE / JOINS_A_SECOND:
            self._paid_until_s[name] = paid_until_s
        return allowed

    @contextmanager
    def visit(self, session: Session) -> Iterator[None]:
        """The newest wins, since after a power cut the old connection can look alive for a minute."""
        name = session.client.name
        if old := self.sessions.get(name):
            kind: Literal["redial", "refused"] = "redial" if old.instance == session.instance else "refused"
            old.tell(Hangup(kind, "Another agent has connected with this one's credential."))
        self.sessions[name] = session
        try:
            yield
        finally:
            if self.sessions.get(name) is session:
                del self.sessions[name]
                self.left_s[name] = time.time()
