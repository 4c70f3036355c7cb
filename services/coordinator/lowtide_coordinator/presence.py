"""Which agents can be counted on: those that are connected, and those that are asleep and due back."""

import math
import time
from collections.abc import Collection

from lowtide.engine import Wait
from lowtide.messages import Battery, Client, TaskShape
from lowtide.run import Run
from lowtide.settings import RunSection
from lowtide_coordinator.lobby import Hangup, Session

# With no `min_clients`, a run starts once two agents are in and no other has come for this long.
GATHERING_S = 5.0


class Presence:
    def __init__(self, known: Collection[Client], settings: RunSection, min_clients: int | None) -> None:
        self.sessions: dict[str, Session] = {}
        self.expected = {client.name for client in known}
        self._settings, self._min_clients = settings, min_clients
        self._opened_s = self._joined_s = time.monotonic()
        self._sleep_s = {client.name: client.sleep_s for client in known if client.sleep_s}
        self._left_s: dict[str, float] = {}
        self._resting: set[str] = set()
        self._latest: dict[str, Session] = {}  # which outlasts a sleep
        self.refused: dict[str, tuple[Session, TaskShape]] = {}
        self.loading: set[str] = set()  # their data, after which they will join
        self.obstacle: Wait | None = None  # that keeps every agent from joining

    def arrive(self, session: Session) -> None:
        client = session.client
        if client.name not in self.expected:  # One that only woke is no newcomer.
            self._joined_s = time.monotonic()
        self.forget(client.name)
        self.obstacle = None
        self.sessions[client.name] = self._latest[client.name] = session
        self.expected.add(client.name)
        if client.sleep_s:
            self._sleep_s[client.name] = client.sleep_s

    def leave(self, session: Session) -> None:
        if self.sessions.get(name := session.client.name) is session:
            del self.sessions[name]
            self._left_s[name] = time.monotonic()
        if name in self.refused and self.refused[name][0] is session:
            del self.refused[name]

    def outnumbered_by(self, task: TaskShape) -> bool:
        """Whether one more agent with another task would make those the larger party."""
        return sum(other == task for _, other in self.refused.values()) >= len(self.available())

    def start_over(self) -> None:
        """Have every agent join again, admitted or not."""
        for session in (*self.sessions.values(), *(session for session, _ in self.refused.values())):
            session.tell(Hangup("redial", "The run's task has changed."))
        self.refused.clear()
        for name in [*self.expected]:
            self.forget(name)

    def forget(self, name: str) -> None:
        self.sessions.pop(name, None)
        self._latest.pop(name, None)
        self._sleep_s.pop(name, None)
        self.expected.discard(name)
        self.loading.discard(name)
        self.wake(name)

    def rest(self, name: str) -> None:
        """An agent that has declined a job, or is late with one, is not counted on until it is heard from."""
        self._resting.add(name)

    def wake(self, name: str) -> bool:
        """Gives whether it was resting."""
        resting = name in self._resting
        self._resting.discard(name)
        return resting

    def sleep_s(self, name: str) -> float:
        return self._sleep_s.get(name, 0.0)

    def overdue(self, name: str) -> bool:
        left_s = math.inf if name in self.sessions else self._left_s.get(name, self._opened_s)
        return time.monotonic() - left_s > self.sleep_s(name) + self._settings.reconnect_timeout

    def asleep(self) -> set[str]:
        away = self._sleep_s.keys() - self.sessions.keys() - self._resting
        return {name for name in away if not self.overdue(name)}

    def available(self) -> set[str]:
        return (self.sessions.keys() - self._resting) | self.asleep()

    def batteries(self) -> dict[str, Battery]:
        return {name: session.battery for name, session in self._latest.items() if session.battery}

    def gathering(self, run: Run) -> Wait | None:
        """Why a run that has just been opened should not go on yet."""
        online, now_s = len(self.available()), time.monotonic()
        if run.started:
            wanted, patient = len(self.expected), now_s - self._opened_s < self._settings.reconnect_timeout
            return (
                Wait(f"agents to reconnect ({online} of {wanted})") if online < wanted and patient else None
            )
        if self.loading and now_s - self._opened_s < self._settings.reconnect_timeout:
            return Wait(f"agents to load their data ({min(self.loading)}, of {len(self.loading)})")
        wanted = self._min_clients or min(2, self._settings.clients_per_round)
        if online < wanted:
            refused = f", and {len(self.refused)} refused" if self.refused else ""
            return self.obstacle or Wait(f"agents to join ({online} of {wanted}{refused})")
        if not self._min_clients and now_s - self._joined_s < GATHERING_S:
            return Wait(f"any more agents ({online} so far)")
        return None
