"""What the web page shows of a run: the report's figures and charts, as they stand now."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from lowtide.errors import LowtideError
from lowtide.report import folder, outlook, wording
from lowtide.report.charts import Chart, charts
from lowtide.report.summary import Summary
from lowtide.run import Run
from lowtide_coordinator.desk import Desk
from lowtide_coordinator.dispatcher import Dispatcher
from lowtide_coordinator.errors import Interrupted
from lowtide_coordinator.listing import ClientState, Listing, listing
from lowtide_coordinator.scheduler import Scheduler

# However many pages are open, a run is interrupted for its summary only this often.
FRESH_S = 1.0


class Figures(BaseModel):
    headlines: list[tuple[str, str, str]]  # each a title, a figure, and where that came from
    charts: list[Chart]


def _outlook(run: Run) -> Chart:
    try:
        return outlook.outlook(run.grid(), sorted({c.region for c in run.engine.clients.copy().values()}))
    except LowtideError as error:
        return Chart(outlook.TITLE, str(error), wide=True)


def _figures(summary: Summary, out: Path, run: Run | None) -> Figures:
    rounds = folder.read_rounds(out)[: summary.rounds]
    drawn = ([_outlook(run)] if run else []) + charts(summary, rounds)
    return Figures(headlines=wording.headlines(summary, rounds), charts=drawn)


class Board:
    def __init__(self, desk: Desk, scheduler: Scheduler) -> None:
        self._desk, self._scheduler = desk, scheduler
        self._latest: tuple[str, float, Summary] | None = None  # of an open run: its id, and when
        self._turn = asyncio.Lock()

    async def figures(self, run: int) -> Figures:
        async with self._turn:
            if not (summary := await self._summary(run)):
                return Figures(headlines=[], charts=[])
            dispatcher = self._scheduler.dispatcher_of(run)
            return await asyncio.to_thread(
                _figures, summary, self._folder(run), dispatcher.run if dispatcher else None
            )

    async def clients(self, run: int | None, search: str, state: ClientState | None, offset: int) -> Listing:
        """The agents as they are now, with their part in the run. Of an earlier run, only its clients."""
        async with self._turn:
            summary = await self._summary(run) if run else None
            dispatcher = self._scheduler.dispatcher_of(run) if run else None
            choice = dispatcher and dispatcher.run.engine.choice
            earlier = summary and run != self._desk.present_run()
            agents = [] if earlier else await asyncio.to_thread(self._desk.agents)
            explain = choice.explain if choice else lambda _: ""
            return listing(agents, summary.clients if summary else [], explain, search, state, offset)

    def _folder(self, run: int) -> Path:
        catalogue = self._scheduler.catalogue
        return catalogue.folder_of(catalogue.get(run))

    async def _summary(self, run: int) -> Summary | None:
        if dispatcher := self._scheduler.dispatcher_of(run):
            with suppress(Interrupted):
                return await self._so_far(dispatcher) if dispatcher.run.started else None
        with suppress(FileNotFoundError):
            return await asyncio.to_thread(folder.read_summary, self._folder(run))
        return None

    async def _so_far(self, dispatcher: Dispatcher) -> Summary:
        run, latest = dispatcher.run, self._latest
        if not latest or latest[0] != run.store.run_id or time.monotonic() - latest[1] > FRESH_S:
            summary = await dispatcher.thread.call(run.so_far, harmless=(Exception,))
            latest = self._latest = run.store.run_id, time.monotonic(), summary
        return latest[2]
