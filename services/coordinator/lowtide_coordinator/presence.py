"""Which agents can be counted on: those that are connected, and those that are asleep and due back."""

import asyncio
import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from lowtide.messages import Client, Job


@dataclass(frozen=True)
class Session:
    """One connection of one agent. Its queue holds new jobs, then whether the run finished."""

    instance: str
    open_jobs: list[Job]  # when it began
    queue: asyncio.Queue[Job | bool] = field(default_factory=asyncio.Queue)


class Presence:
    def __init__(self, known: Iterable[Client], patience_s: float) -> None:
        self.sessions: dict[str, Session] = {}
        self.opened_s = time.monotonic()
        self._patience_s = patience_s
        self._sleep_s = {client.name: client.sleep_s for client in known if client.sleep_s}
        self._left_s: dict[str, float] = {}
        self._resting: set[str] = set()

    def arrive(self, client: Client, session: Session) -> None:
        self.sessions[client.name] = session
        self._resting.discard(client.name)
        self._sleep_s.pop(client.name, None)
        if client.sleep_s:
            self._sleep_s[client.name] = client.sleep_s

    def leave(self, name: str, session: Session) -> None:
        if self.sessions.get(name) is session:
            del self.sessions[name]
            self._left_s[name] = time.monotonic()

    def rest(self, name: str) -> None:
        """An agent that has declined a job is not counted on until it joins again."""
        self._resting.add(name)

    def overdue(self, name: str) -> bool:
        left_s = math.inf if name in self.sessions else self._left_s.get(name, self.opened_s)
        return time.monotonic() - left_s > self._sleep_s.get(name, 0.0) + self._patience_s

    def asleep(self) -> set[str]:
        away = self._sleep_s.keys() - self.sessions.keys() - self._resting
        return {name for name in away if not self.overdue(name)}

    def available(self) -> set[str]:
        return (self.sessions.keys() - self._resting) | self.asleep()
