"""A run: the engine joined to its store, its carbon source and its folder.

The coordinator and the simulator both drive this, and differ only in how jobs reach workers.
Use it from one thread at a time.
"""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from types import TracebackType
from typing import NamedTuple

from lowtide import initial_model
from lowtide.carbon import Grid, SourceUnavailable
from lowtide.carbon.grid import OFF_GRID
from lowtide.carbon.regions import not_among, resolve
from lowtide.conditions import Conditions
from lowtide.engine import Commit, Engine, Refused, Room, Wait, membership
from lowtide.engine.state import is_unusable
from lowtide.errors import suggest
from lowtide.ledger import Entry, Outcome
from lowtide.messages import Battery, Hello, Job, Report
from lowtide.preparation import Setup
from lowtide.report.folder import RunFolder
from lowtide.report.summary import Summary, summarise
from lowtide.settings import Budget
from lowtide.status import Status, Watcher
from lowtide.store import Store
from lowtide.tracking import Tracking
from lowtide.units import format_grams, format_time


class Arrival(NamedTuple):
    job_id: int
    report: Report
    payload: bytes | Path  # a file in the store's spool, if it is large


def claim(setup: Setup) -> None:
    """Raises, with nothing changed, unless the run's folder is new or holds this very run."""
    RunFolder(setup)
    Store(setup.state_folder, setup.settings, durable=True).close()


class Run:
    """Leaving its `with` block, for any reason, writes the folder from what was committed."""

    def __init__(self, setup: Setup, watcher: Watcher, *, durable: bool) -> None:
        settings = self.settings = setup.settings
        self._setup, self._source = setup, setup.source
        self._start_s = setup.start_s or 0.0
        self._watcher = watcher
        self._folder = RunFolder(setup)
        self.store = Store(setup.state_folder, settings, durable=durable)
        try:
            self._resume(setup)
        except BaseException:
            self.store.close()
            raise

    def _resume(self, setup: Setup) -> None:
        settings, watcher = self.settings, self._watcher
        self.engine = Engine(settings, setup.methods, self.store.load())
        self._initial = None if self.started else initial_model.read(settings)
        self._folder.restart_logs(self.store)
        state = self.engine.state
        self.downloads = self.store.downloads(state)
        self._conditions = Conditions(settings, setup.members, state.conditions)
        self._score = next((record.score for record in self.store.rounds(state.round)), None)
        self._online: Collection[str] = ()
        self._wait: Wait | None = None
        self.batteries: Mapping[str, Battery] = {}  # as real devices have last reported them
        self._drop_out()
        self._publish()
        self._tracking = Tracking(settings, setup.out, self.store.run_id, watcher.note)
        self._tracking.rounds(self.store.rounds())
        if state.phase == "done":
            watcher.note(f"The run in {setup.out} has already finished. To train again, use a new folder.")
        elif state.phase != "join":
            watcher.note(f"Resuming after round {state.round}. {self._budget_text()}")

    def __enter__(self) -> "Run":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        try:
            if self.store.state().model_digest:
                self.summary: Summary = self._folder.write_results(self.store)
        finally:
            self.store.close()
            self._tracking.close(self.engine.state)

    @property
    def started(self) -> bool:
        return self.engine.state.phase != "join"

    @property
    def done(self) -> bool:
        return self.engine.state.phase == "done"

    def join(self, hello: Hello) -> None:
        """Raises Refused if the client cannot take part, or SourceUnavailable if it is too soon to tell."""
        if self.done:
            return
        known, named = self.engine.clients.get(hello.client.name), hello.client.region
        # One that comes back from the same grid needs no word from a feed, which may be down.
        regions = [known.region] if known and resolve(named, [known.region]) else self._source.regions()
        if (region := resolve(named, [*regions, OFF_GRID])) is None:
            raise Refused(f"The carbon source has {not_among(named, regions)}")
        client = hello.client.model_copy(update={"region": region})
        membership.admit(self.engine, hello.model_copy(update={"client": client}))
        if self.started and client != known:
            self.store.save_clients([client], self.engine.state)

    def advance(
        self, online: Collection[str], *, hold: Wait | None = None, room: Room | None = None
    ) -> list[Job] | Wait | None:
        """Go on until there are open jobs, a reason to wait, or nothing more to do.

        With a `hold`, the open step is finished and no other is begun.
        """
        self._online, self._wait = online, None
        while not (self.engine.ledger.open or self.done or self._wait):
            if self.engine.state.step_first_job is not None:
                self._commit(self.engine.commit())
            else:
                self._wait = hold or self._plan(online, room)
                self._drop_out()
        self._publish()
        return None if self.done else self._wait or [entry.job for entry in self.engine.ledger.open.values()]

    def hold(self, wait: Wait, online: Collection[str]) -> None:
        """Show that the driver has a reason of its own not to advance."""
        self._online, self._wait = online, wait
        self._publish()

    def receive(self, arrivals: Iterable[Arrival]) -> dict[int, Entry]:
        """Settle jobs, in one transaction. A job counts once, however often it arrives."""
        settled = []
        for job_id, report, payload in arrivals:
            if job_id in self.engine.ledger.open:
                content = payload.read_bytes() if isinstance(payload, Path) else payload
                settled.append((self.engine.settle(job_id, report, content), payload))
        self._save(settled)
        return {entry.job.id: entry for entry, _ in settled}

    def lose(self, job_id: int, why: str, outcome: Outcome = "lost") -> None:
        if job_id in self.engine.ledger.open:
            self._save([(self.engine.lose(job_id, why, outcome), b"")])

    def dismiss(self, name: str, why: str) -> None:
        """Take nothing more from a client, and forget what has not yet gone into the model."""
        if self.started and name in self.engine.clients:
            for entry in list(self.engine.ledger.open.values()):
                if entry.job.client == name:
                    self.lose(entry.job.id, why)
            self.store.save_state(self.engine.state, membership.dismiss(self.engine, name, why))

    def amend(self, budget: Budget | None, kept: Mapping[str, bool]) -> None:
        """Raise the budget, or overrule the screen. Raises Refused, with nothing changed, if it cannot."""
        engine = self.engine
        if not self.started:
            raise Refused("The run has not started. Stop it, and submit it again as you want it.")
        for name in sorted(kept.keys() - engine.clients.keys()):
            raise Refused(f"The run has no client {name!r:.100}. {suggest(name, engine.clients)}")
        if budget:
            engine.raise_budget(budget)
            self._watcher.note(self._budget_text())
        engine.state.kept |= kept
        for name in kept:
            membership.overrule(engine, name)
        self.store.save_state(engine.state)
        self._publish()

    def so_far(self) -> Summary:
        """Ask only once the run has started."""
        engine = self.engine
        clients = engine.named(engine.clients)
        return summarise(self._setup, engine.state, clients, engine.ledger.totals, self._folder.tally)

    def grid(self) -> Grid:
        """As of now, or of the latest step of a replay. Any thread may ask, once the run has started."""
        state, now_s = self.engine.state, self._source.now()
        return self._source.grid(state.step_s if now_s is None else now_s)

    def write_models(self) -> None:
        """Bring the folder's models up to the last commit."""
        self._folder.write_models(self.store)

    def _save(self, settled: list[tuple[Entry, bytes | Path]]) -> None:
        self.store.save_settlements(settled)
        self._tell(entry for entry, _ in settled)

    def _tell(self, entries: Iterable[Entry]) -> None:
        task = self.engine.state.task
        for entry in entries:
            job, report = entry.job, entry.report
            if entry.outcome != "accepted":
                self._watcher.problem(job.client, f"{job.kind} job {entry.outcome}: {entry.detail}")
            elif task and report and is_unusable(report, task.metric):
                self._watcher.problem(
                    job.client,
                    f"its {task.metric} is not a number, so scores leave it out. Check its held-out data.",
                )

    def _plan(self, online: Collection[str], room: Room | None) -> Wait | None:
        replay_s = self.engine.next_time_s() if self.started else self._start_s
        try:
            now_s = self._source.now()
            if now_s is not None and (wait := self.engine.too_soon(now_s)):
                return wait
            grid = self._source.grid(replay_s if now_s is None else now_s)
        except SourceUnavailable as error:
            return Wait(f"the carbon feed: {error}")
        if not self.started:
            self._start(grid, online)
            return None
        charged = [name for name in online if self._is_charged(name)]
        self.engine.absences = dict.fromkeys({*online} - {*charged}, "its battery did not cover a job")
        planned = self._conditions.plan(self.engine, grid, charged, room, self.batteries)
        if isinstance(planned, Wait):
            if not planned.until_s and len(charged) < len(online):
                low = f"{len(online) - len(charged)} of {len(online)} are too low"
                return Wait(f"batteries to charge ({low}), or {planned.reason}")
            # With a trace file, waiting for a time is only a matter of asking for the grid at that time.
            return None if now_s is None and planned.until_s and planned.grid_time else planned
        self.store.save_state(self.engine.state, planned)
        return None

    def _is_charged(self, name: str) -> bool:
        """A real device that has too little charge for a job counts as away, so no round is spent on it."""
        if not (battery := self.batteries.get(name)):
            return True
        engine = self.engine
        quote = engine.pricing.quote(engine.clients[name], "evaluate" if engine.state.ended_by else "train")
        return battery.charge_j > 0 and battery.covers(quote.energy_j)

    def _drop_out(self) -> None:
        for entry in list(self.engine.ledger.open.values()):
            if self._conditions.drops(entry.job):
                self.lose(entry.job.id, "it dropped out")

    def _start(self, grid: Grid, online: Collection[str]) -> None:
        initial, self._initial = self._initial, None
        with initial_model.blamed(self.settings):
            commit = self.engine.start(grid, online, initial)
        self._commit(commit)
        self.store.save_clients(self.engine.clients.values(), self.engine.state)
        self._watcher.note(
            f"{len(online)} clients, {self.settings.selection.policy} selection, "
            f"from {format_time(grid.time_s)} of "
            f"{self._source.name} ({grid.provenance}). {self._budget_text()}"
        )

    def _budget_text(self) -> str:
        budget_g = self.engine.state.budget_g
        return "No carbon budget." if budget_g is None else f"Budget: {format_grams(budget_g)} of CO2."

    def _commit(self, commit: Commit) -> None:
        self.store.save_commit(commit, self.engine.state, payloads=self.engine.needed_payloads())
        self.downloads = self.store.downloads(self.engine.state)
        self._folder.extend_logs(self.store, self.engine.state)
        self._tell(commit.set_aside)
        for name, verdict in commit.rulings.items():
            self._watcher.note(f"{name} is {'readmitted' if verdict.keep else 'excluded'}: {verdict.reason}.")
        if commit.restarted:
            self._watcher.note("The model starts again from its first weights, without their data.")
        if commit.record:
            self._score = commit.record.score or self._score
            self._watcher.round(commit.record)
            self._tracking.rounds([commit.record])

    def _publish(self) -> None:
        state, ledger, wait = self.engine.state, self.engine.ledger, self._wait
        self.status = Status(
            **ledger.totals.model_dump(),
            phase=state.phase,
            waiting_for=wait.reason if wait else None,
            waiting_until=format_time(wait.until_s) if wait and wait.until_s else None,
            waiting_by_plan=bool(wait and wait.by_plan),
            round=state.round,
            rounds=self.settings.run.rounds,
            metric=state.task.metric if state.task else None,
            higher_is_better=state.task.higher_is_better if state.task else None,
            score=state.score or self._score,
            best_round=state.best.round if state.best else None,
            contest=state.contest,
            ended_by=state.ended_by,
            budget_g=state.budget_g,
            planned_g=state.budget_g
            and state.budget_g * state.round / self.engine.settings.run.planned_rounds,
            baseline_g=state.baseline_g,
            reserved_g=ledger.reserved_g,
            open_jobs=len(ledger.open),
            jobs=self._folder.tally.outcomes,
            clients=len(self.engine.clients),
            clients_online=len(self._online),
            clients_excluded=sum(standing.excluded for standing in state.standings.values()),
            gco2_per_kwh=state.gco2_per_kwh,
        )
        self._watcher.status(self.status)
