"""Holds one run at a time, in the order of the queue, and sees it through a disk that gives out."""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

from lowtide.databases import is_disk_trouble
from lowtide.errors import LowtideError
from lowtide.preparation import Setup
from lowtide.run import Run
from lowtide.status import Watcher
from lowtide_coordinator import retraining
from lowtide_coordinator.cap import Cap
from lowtide_coordinator.catalogue import Catalogue, RunRecord
from lowtide_coordinator.dispatcher import Dispatcher
from lowtide_coordinator.errors import Interrupted
from lowtide_coordinator.presence import Presence
from lowtide_coordinator.roster import Roster

LONGEST_RETRY_S = 30.0
SCHEDULE_POLL_S = 1.0
REVOKED = "its agent was revoked"

_Result = TypeVar("_Result")
_log = logging.getLogger(__name__)


class Scheduler:
    def __init__(
        self, catalogue: Catalogue, roster: Roster, cap: Cap, executor: Executor, watcher: Watcher
    ) -> None:
        self.catalogue, self.roster, self.cap = catalogue, roster, cap
        self.active: int | None = None
        self.dispatcher: Dispatcher | None = None  # while the active run is open
        self.trouble: str | None = None
        self._executor, self._watcher = executor, watcher
        self._news = asyncio.Event()

    def stir(self) -> None:
        """Call after any change to the catalogue."""
        if self.dispatcher and self.active:
            self.dispatcher.steer(self.catalogue.get(self.active).state)
        self._news.set()
        self._news = asyncio.Event()

    async def when(self, ready: Callable[[], _Result | None]) -> _Result:
        while not (result := ready()):
            await self._news.wait()
        return result

    def dispatcher_of(self, run: int) -> Dispatcher | None:
        return self.dispatcher if self.active == run else None

    def present(self) -> Dispatcher | None:
        """Raises while a run is about to open, when nobody can say yet which jobs it wants."""
        if not self.dispatcher and (self.active or self.catalogue.queue()):
            raise Interrupted
        return self.dispatcher

    async def work_through_queue(self) -> None:
        while True:
            record = await self._next()
            self._watcher.note(f"Run {record.id}, {record.name}, in {self.catalogue.folder_of(record)}")
            try:
                await self.hold(record, None)
            except LowtideError as error:
                self._watcher.note(f"Run {record.id} has failed. {error}")
            except Exception:
                _log.exception("Run %s has failed.", record.id)
            else:
                self._watcher.note(f"Run {record.id} has {self.catalogue.get(record.id).state}.")

    async def _next(self) -> RunRecord:
        while True:
            for record in self.catalogue.scheduled():
                if (record.due_s or 0.0) <= time.time():
                    with suppress(sqlite3.OperationalError):  # It is tried again, until the disk has room.
                        self.catalogue.requeue(record.id)
            if queue := self.catalogue.queue():
                return queue[0]
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(
                    self._news.wait(), SCHEDULE_POLL_S if self.catalogue.scheduled() else None
                )

    async def hold(self, record: RunRecord, setup: Setup | None) -> Run | None:
        """Until it finishes, fails or is stopped. With a `setup`, it is the coordinator's only run."""
        self.active = record.id
        try:
            return await self._persist(partial(self._attempt, record, setup), record)
        except Exception as error:
            failure = partial(self.catalogue.change, record.id, state="failed", error=str(error))
            await self._persist(partial(asyncio.to_thread, failure), record)
            raise
        finally:
            self.active = self.trouble = None
            self.stir()

    async def _persist(self, work: Callable[[], Awaitable[_Result]], record: RunRecord) -> _Result | None:
        pause_s = 0.5
        while self.catalogue.get(record.id).pending:
            try:
                return await work()
            except Exception as error:
                if not is_disk_trouble(error):
                    raise
                if self.trouble != (trouble := f"The disk cannot be written to ({error})."):
                    self._watcher.note(f"{trouble} The run goes on once it can.")
                self.trouble = trouble
            await asyncio.sleep(pause_s)
            pause_s = min(1.5 * pause_s, LONGEST_RETRY_S)
        return None

    async def _attempt(self, record: RunRecord, setup: Setup | None) -> Run:
        if setup:
            return await self._open(record, setup, last=True)
        assert record.submission is not None
        first_model = retraining.begin(self.catalogue, record.id)
        setup = await asyncio.to_thread(
            record.submission.prepare, self.catalogue.folder_of(record), first_model
        )
        with closing(setup.source):
            return await self._open(record, setup, last=False)

    async def _open(self, record: RunRecord, setup: Setup, *, last: bool) -> Run:
        on_thread, settings = (
            partial(asyncio.get_running_loop().run_in_executor, self._executor),
            setup.settings,
        )
        run = await on_thread(partial(Run, setup, self._watcher, durable=True))
        try:
            min_clients = len(setup.members) or settings.run.min_clients
            presence = Presence(run.engine.clients.values(), settings.run, min_clients)
            await self._drive(
                Dispatcher(run, self._executor, self.cap, presence, last=last), made_up=bool(setup.members)
            )
        finally:
            await on_thread(self._close, run)
            self.catalogue.change(record.id, progress=run.status)
        if run.done:
            self.catalogue.change(
                record.id, state="finished", promoted=retraining.wins(self.catalogue, record.id, run.status)
            )
        return run

    async def _drive(self, dispatcher: Dispatcher, *, made_up: bool) -> None:
        self.dispatcher, self.trouble = dispatcher, None
        try:
            self.stir()
            for name in dispatcher.presence.expected.intersection(self.roster.revoked()):
                with suppress(Interrupted):  # The drive will say why.
                    await dispatcher.dismiss(name, REVOKED)
            await dispatcher.drive()
            dispatcher.end()
            if dispatcher.last and not made_up:
                await dispatcher.last_call()
        except Exception as error:
            if not is_disk_trouble(error):
                dispatcher.end()
            raise
        finally:
            self.dispatcher = None
            dispatcher.close()

    def _close(self, run: Run) -> None:
        with run:
            self.cap.tally(run.store.run_id, run.engine.ledger.charged_g, closing=True)
