"""Drives a run against real time: which jobs are out, what has come back, and when to give up."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor

from lowtide.carbon import SourceUnavailable
from lowtide.engine import Refused, Wait, membership
from lowtide.engine.waiting import PAUSED
from lowtide.ledger import Entry, Outcome
from lowtide.messages import Hello, Job
from lowtide.run import Arrival, Run
from lowtide_coordinator.cap import Cap
from lowtide_coordinator.deadlines import Deadlines
from lowtide_coordinator.errors import Interrupted
from lowtide_coordinator.lobby import End, Session, Welcome
from lowtide_coordinator.presence import Presence
from lowtide_coordinator.run_thread import RunThread
from lowtide_coordinator.transfers import Transfers

# After the end, absent agents have this long to hear of it. After a short outage they redial sooner.
LAST_CALL_S = 5.0
BATCH_S = 0.03  # An answer waits this long for others to share its sync, unless it is the last.
CLOCK_POLL_S = 0.05
POLL_S = 0.5
CAP_POLL_S = 30.0


def _poll_s(step: list[Job] | Wait) -> float:
    if isinstance(step, Wait) and step.until_s:
        return CLOCK_POLL_S if step.grid_time else CAP_POLL_S
    return POLL_S


class Dispatcher:
    """Lives on the event loop. Whatever changes the run happens on `thread`, one call at a time."""

    def __init__(self, run: Run, executor: Executor, cap: Cap, presence: Presence, *, last: bool) -> None:
        self.run, self.presence = run, presence
        self.last = last  # whether the coordinator exits after it
        self.transfers = Transfers(run.store.spool, run.settings.run.transfers)
        self.jobs: dict[int, Job] = {}
        self.knows_jobs = asyncio.Event()  # After a restart, `jobs` is empty while agents gather.
        self.closed = asyncio.Event()
        self.thread, self._cap = RunThread(executor), cap
        self._deadlines = Deadlines(run.settings.run)
        self._arrivals: list[tuple[str, Arrival, asyncio.Future[Entry | None]]] = []
        self._changed = asyncio.Event()
        self._batching: asyncio.TimerHandle | None = None
        self._door = asyncio.Lock()  # Held while joining or advancing, so the run and the sessions agree.
        self._untold: set[str] = set()
        self._end: End | None = None
        self._state = "queued"

    def steer(self, state: str) -> None:
        """Follow the state that the operator has put the run in."""
        self._state = state
        self._changed.set()

    async def connect(self, hello: Hello, session: Session) -> None:
        name = hello.client.name
        async with self._door:
            await self._admit(hello, session)
            session.tell(
                Welcome(self.run.store.run_id, tuple(j for j in self.jobs.values() if j.client == name))
            )
        if self._end:
            session.tell(self._end)
            self._untold.discard(name)
        self._changed.set()

    def disconnect(self, session: Session) -> None:
        seated = self.presence.sessions.get(session.client.name) is session
        self.presence.leave(session)
        if seated and not (self.run.started or self.presence.available()):
            self.presence.start_over()
        self._changed.set()

    async def open_job(self, name: str, run_id: str, job_id: int) -> Job | None:
        """The job that an agent names, if it is open and its own."""
        await self.knows_jobs.wait()
        if self.closed.is_set():
            raise Interrupted
        job = self.jobs.get(job_id)
        if run_id == self.run.store.run_id and job and job.client == name:
            return job
        self._deadlines.answered(name, job_id, usable=False)
        if self.presence.wake(name):
            self._changed.set()
        return None

    async def receive(self, job: Job, arrival: Arrival) -> str:
        """Wait until a job is settled on disk. Gives the reason if its answer was refused."""
        settled: asyncio.Future[Entry | None] = asyncio.get_running_loop().create_future()
        self._arrivals.append((job.client, arrival, settled))
        self._wake_for_arrivals()
        # Shielded: an agent that hangs up must not cancel the booking of an answer that came whole.
        entry = None if self.closed.is_set() else await asyncio.shield(settled)
        if entry is None and self.closed.is_set():
            raise Interrupted
        return entry.detail if entry and entry.outcome == "refused" else ""

    async def lose(self, job: Job, why: str, outcome: Outcome = "lost") -> None:
        self.transfers.cut(job.id)
        await self.change(self.run.lose, job.id, why, outcome)

    async def dismiss(self, name: str, why: str) -> None:
        async with self._door:
            self.presence.forget(name)
            for job in self.jobs.values():
                if job.client == name:
                    self.transfers.cut(job.id)
            await self.change(self.run.dismiss, name, why)

    def fail(self, fault: Exception) -> None:
        """Give the run up, for a fault of the coordinator's own. It can be opened again from disk."""
        self.thread.fault = self.thread.fault or fault
        self._changed.set()

    async def drive(self) -> None:
        """Take the run to its end, or until it is stopped."""
        try:
            await self._drive()
        except Interrupted as interrupted:
            raise self.thread.fault or interrupted from None

    async def _drive(self) -> None:
        while not self.run.done and self._state != "stopped" and (wait := self.presence.gathering(self.run)):
            await self.thread.call(
                self.run.hold, PAUSED if self._state == "paused" else wait, self.presence.available()
            )
            await self._pause(POLL_S)
        while self._state != "stopped" and (step := await self._advance()) is not None:
            self._send([] if isinstance(step, Wait) else step)
            await self._pause(_poll_s(step))
            await self._settle()
            await self._expire()

    def end(self) -> None:
        """Tell every agent. Without this, they wait for the run to be opened again."""
        self._end, self.jobs = End(finished=self.run.done, last=self.last), {}
        self.knows_jobs.set()
        self._untold = self.presence.expected - self.presence.sessions.keys()
        for session in self.presence.sessions.values():
            session.tell(self._end)

    async def last_call(self) -> None:
        until_s = time.monotonic() + LAST_CALL_S
        while self._untold & self.presence.asleep() or (self._untold and time.monotonic() < until_s):
            await self._pause(POLL_S)

    def close(self) -> None:
        self.fail(Interrupted())
        self.closed.set()
        self.knows_jobs.set()
        for _, _, settled in self._arrivals:
            settled.set_result(None)

    async def change(self, function: Callable[..., object], *arguments: object) -> None:
        """From outside the drive, which then looks at the run again."""
        try:
            await asyncio.shield(self.thread.call(function, *arguments, harmless=(Refused,)))
        finally:
            self._changed.set()

    async def _admit(self, hello: Hello, session: Session) -> None:
        """Until the run starts, its task is that of most agents."""
        presence, task = self.presence, self.run.engine.state.task
        if not self.run.started and task and task != hello.task and presence.outnumbered_by(hello.task):
            presence.start_over()
        try:
            others = None if self.run.started else presence.available()
            await self.thread.call(self._join, hello, others, harmless=(Refused, SourceUnavailable))
        except Refused:
            presence.refused[hello.client.name] = session, hello.task
            raise
        except SourceUnavailable as error:
            presence.obstacle = Wait(f"the carbon feed: {error}")
            raise
        presence.arrive(session)

    def _join(self, hello: Hello, others: set[str] | None) -> None:
        if hello.client.sleep_s > self.run.settings.run.job_timeout / 2:
            raise Refused("Its --sleep is over half of run.job_timeout, so it would miss its jobs.")
        if others is not None:
            membership.keep_only(self.run.engine, others)
        self.run.join(hello)

    def _advance_within_cap(self, online: set[str], hold: Wait | None) -> list[Job] | Wait | None:
        run, ledger = self.run, self.run.engine.ledger
        if ledger.open and self.knows_jobs.is_set():
            return run.advance(online)
        self._cap.tally(run.store.run_id, ledger.charged_g)
        step = run.advance(online, hold=hold, room=self._cap.room())
        self._cap.tally(run.store.run_id, ledger.charged_g)
        return step

    async def _advance(self) -> list[Job] | Wait | None:
        async with self._door:
            hold = PAUSED if self._state == "paused" else None
            self.run.batteries = self.presence.batteries()
            return await self.thread.call(self._advance_within_cap, self.presence.available(), hold)

    async def _settle(self) -> None:
        """All that came in meanwhile share one transaction."""
        if self._batching:
            self._batching.cancel()
            self._batching = None
        if batch := self._arrivals.copy():
            entries = await self.thread.call(self.run.receive, [arrival for _, arrival, _ in batch])
            del self._arrivals[: len(batch)]
            for name, arrival, settled in batch:
                entry = entries.get(arrival.job_id)
                self._deadlines.answered(name, arrival.job_id, usable=bool(entry and entry.report))
                # It may have been given up for late just as this came.
                (self.presence.rest if arrival.report.declined else self.presence.wake)(name)
                self.jobs.pop(arrival.job_id, None)
                settled.set_result(entry)
            self._wake_for_arrivals()

    def _wake_for_arrivals(self) -> None:
        if self._arrivals and len(self._arrivals) >= len(self.jobs):
            self._changed.set()
        elif self._arrivals and not self._batching:
            self._batching = asyncio.get_running_loop().call_later(BATCH_S, self._changed.set)

    def _send(self, open_jobs: list[Job]) -> None:
        if new := [job for job in open_jobs if job.id not in self.jobs]:
            self._deadlines.begin(new)
        for job in new:
            if session := self.presence.sessions.get(job.client):
                session.tell(job)
        self.jobs = {job.id: job for job in open_jobs}
        self.knows_jobs.set()

    async def _expire(self) -> None:
        for job in list(self.jobs.values()):
            if self.presence.overdue(job.client):
                await self.lose(job, "its agent went away for longer than run.reconnect_timeout")
            elif why := self._deadlines.missed(job, self.presence.sleep_s(job.client)):
                self.presence.rest(job.client)  # Another job would only queue up behind that one.
                del self.jobs[job.id]
                await self.lose(job, why)

    async def _pause(self, longest_s: float) -> None:
        timer = asyncio.get_running_loop().call_later(longest_s, self._changed.set)
        await self._changed.wait()
        timer.cancel()
        self._changed.clear()
