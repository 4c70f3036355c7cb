"""Drives a run against real time: which jobs are out, what has come back, and when to give up."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar

from lowtide.engine import Refused, Wait
from lowtide.ledger import Entry, Outcome
from lowtide.messages import Hello, Job
from lowtide.run import Arrival, Run
from lowtide_coordinator.presence import Presence, Session

# With no `min_clients`, a run starts once two agents are in and no other has come for this long.
GATHERING_S = 5.0
# After the end, absent agents have this long to hear of it. After a short outage they redial sooner.
LAST_CALL_S = 5.0
CLOCK_POLL_S = 0.05
POLL_S = 0.5

_Result = TypeVar("_Result")


class Dispatcher:
    """Lives on the event loop. Whatever changes the run happens on `thread`, one call at a time."""

    def __init__(self, run: Run, thread: Executor, *, min_clients: int | None) -> None:
        self.run = run
        self.jobs: dict[int, Job] = {}
        self.knows_jobs = asyncio.Event()  # After a restart, `jobs` is empty while agents gather.
        self._thread = thread
        self._min_clients = min_clients
        self._presence = Presence(run.engine.clients.values(), run.settings.run.reconnect_timeout)
        self._joined_s = self._sent_s = time.monotonic()
        self._arrivals: list[tuple[Arrival, asyncio.Future[Entry | None]]] = []
        self._changed = asyncio.Event()
        self._door = asyncio.Lock()  # Held while joining or advancing, so the run and the sessions agree.
        self._untold: set[str] = set()
        self._finished: bool | None = None
        self._fault: Exception | None = None

    @property
    def ended(self) -> bool:
        return self._finished is not None

    async def connect(self, hello: Hello, instance: str) -> Session:
        name, presence = hello.client.name, self._presence
        async with self._door:
            if name in presence.sessions and presence.sessions[name].instance != instance:
                raise Refused(f"An agent named {name!r} is already connected. Give this one another --name.")
            others = None if self.run.started else presence.available()
            await self._call(self._join, hello, others)
            session = Session(instance, [job for job in self.jobs.values() if job.client == name])
            presence.arrive(hello.client, session)
        if self._finished is not None:
            session.queue.put_nowait(self._finished)
            self._untold.discard(name)
        if others is not None and name not in others:  # One that only woke is no newcomer.
            self._joined_s = time.monotonic()
        self._changed.set()
        return session

    def disconnect(self, name: str, session: Session) -> None:
        self._presence.leave(name, session)
        self._changed.set()

    async def receive(self, job: Job, arrival: Arrival) -> str:
        """Wait until a job is settled on disk. Gives the reason if its answer was refused."""
        if arrival.report.declined:
            self._presence.rest(job.client)
        settled: asyncio.Future[Entry | None] = asyncio.get_running_loop().create_future()
        self._arrivals.append((arrival, settled))
        self._changed.set()
        # Shielded: an agent that hangs up must not cancel the booking of an answer that came whole.
        entry = await asyncio.shield(settled)
        return entry.detail if entry and entry.outcome == "refused" else ""

    async def lose(self, job: Job, why: str, outcome: Outcome = "lost") -> None:
        try:
            await asyncio.shield(self._change(self.run.lose, job.id, why, outcome))
        finally:
            self._changed.set()

    def fail(self, fault: Exception) -> None:
        """Stop the run for a fault of the coordinator's own, such as a full disk. It can be resumed."""
        self._fault = fault
        self._changed.set()

    async def drive(self) -> None:
        """Take the run to its end, and tell every agent. If cancelled, agents wait for a restart."""
        try:
            while not self.run.done and (wait := self._gathering()):
                await self._call(self.run.hold, wait, self._presence.available())
                await self._pause(POLL_S)
            while (step := await self._advance()) is not None:
                self._send([] if isinstance(step, Wait) else step)
                await self._pause(CLOCK_POLL_S if isinstance(step, Wait) and step.until_s else POLL_S)
                await self._settle()
                await self._expire()
        except Exception:
            self._end(finished=False)
            raise
        self._end(finished=True)
        last_call_s = time.monotonic() + LAST_CALL_S
        while self._untold & self._presence.asleep() or (self._untold and time.monotonic() < last_call_s):
            await self._pause(POLL_S)

    def _join(self, hello: Hello, others: set[str] | None) -> None:
        if hello.client.sleep_s > self.run.settings.run.job_timeout / 2:
            raise Refused("Its --sleep is over half of run.job_timeout, so it would miss its jobs.")
        if others is not None:
            self.run.engine.keep_only(others)
        self.run.join(hello)

    async def _advance(self) -> list[Job] | Wait | None:
        async with self._door:
            return await self._call(self.run.advance, self._presence.available())

    async def _settle(self) -> None:
        """All that came in meanwhile share one transaction."""
        batch, self._arrivals = self._arrivals, []
        entries = await self._change(self.run.receive, [arrival for arrival, _ in batch]) if batch else {}
        for arrival, settled in batch:
            self.jobs.pop(arrival.job_id, None)
            settled.set_result(entries.get(arrival.job_id))

    def _gathering(self) -> Wait | None:
        online, now_s = len(self._presence.available()), time.monotonic()
        if self.run.started:
            wanted = self.run.status.clients
            patient = now_s - self._presence.opened_s < self.run.settings.run.reconnect_timeout
            return (
                Wait(f"agents to reconnect ({online} of {wanted})") if online < wanted and patient else None
            )
        wanted = self._min_clients or min(2, self.run.settings.run.clients_per_round)
        if online < wanted:
            return Wait(f"agents to join ({online} of {wanted})")
        if not self._min_clients and now_s - self._joined_s < GATHERING_S:
            return Wait(f"any more agents ({online} so far)")
        return None

    def _send(self, open_jobs: list[Job]) -> None:
        for job in open_jobs:
            if job.id not in self.jobs:
                self._sent_s = time.monotonic()
                if session := self._presence.sessions.get(job.client):
                    session.queue.put_nowait(job)
        self.jobs = {job.id: job for job in open_jobs}
        self.knows_jobs.set()

    async def _expire(self) -> None:
        late = time.monotonic() - self._sent_s > self.run.settings.run.job_timeout
        for job in list(self.jobs.values()):
            if self._presence.overdue(job.client):
                await self.lose(job, "its agent went away for longer than run.reconnect_timeout")
            elif late:
                await self.lose(job, "no answer within run.job_timeout")

    def _end(self, *, finished: bool) -> None:
        self._finished, self.jobs = finished, {}
        self.knows_jobs.set()
        self._untold = self.run.engine.clients.keys() - self._presence.sessions.keys()
        for session in self._presence.sessions.values():
            session.queue.put_nowait(finished)

    async def _change(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        def change_or_stop() -> _Result:
            try:
                return function(*arguments)
            except Exception as fault:
                # The engine may now be ahead of the disk, so nothing more may be committed.
                self._fault = fault
                raise

        return await self._call(change_or_stop)

    async def _call(self, function: Callable[..., _Result], *arguments: object) -> _Result:
        def call() -> _Result:
            if self._fault:
                raise self._fault
            return function(*arguments)

        return await asyncio.get_running_loop().run_in_executor(self._thread, call)

    async def _pause(self, longest_s: float) -> None:
        timer = asyncio.get_running_loop().call_later(longest_s, self._changed.set)
        await self._changed.wait()
        timer.cancel()
        self._changed.clear()
