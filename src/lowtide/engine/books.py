"""Everything that a run knows, which each kind of step reads and changes."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from lowtide.carbon import Grid
from lowtide.engine import budgeting, downlink
from lowtide.engine.choice import Choice
from lowtide.engine.failures import Failures
from lowtide.engine.keeper import Keeper, Move
from lowtide.engine.pricing import Pricing, Quote, with_allowance
from lowtide.engine.state import Broadcast, RoundRecord, Score, State, pool
from lowtide.layout import Layout
from lowtide.ledger import Entry, Ledger, Outcome
from lowtide.messages import Battery, Client, JobKind, Report
from lowtide.methods import Methods
from lowtide.screening import Verdict, is_abstention
from lowtide.settings import Settings
from lowtide.weights.model import Model


@dataclass(kw_only=True)
class Saved:
    """Everything that an engine resumes from, and the way to what stays on disk."""

    state: State = field(default_factory=State)
    clients: Sequence[Client] = ()
    entries: Iterable[Entry] = ()
    keeper: Keeper | None = None
    payload: Callable[[int], bytes]
    first_model: Callable[[], Model]


@dataclass(frozen=True, kw_only=True)
class Commit:
    """What must be saved together with the state, all at once or not at all."""

    keeper: Keeper | None = None  # if the model has changed
    broadcast: bytes = b""
    record: RoundRecord | None = None
    rulings: Mapping[str, Verdict] = field(default_factory=dict)  # exclusions and readmissions, to announce
    restarted: bool = False
    was_best: bool = False  # whether the model that the step began with is the best so far
    set_aside: Sequence[Entry] = ()  # accepted at first, and not used after all


class Books:
    def __init__(self, settings: Settings, methods: Methods, saved: Saved) -> None:
        self.settings = settings.when_live() if saved.state.live else settings
        self.methods = methods
        self.payload = saved.payload
        self.state = saved.state
        self.clients = {client.name: client for client in saved.clients}
        self._keeper = saved.keeper
        self._first_model = saved.first_model
        self.batteries: Mapping[str, Battery] = {}
        self.failures = Failures()
        self.absences: dict[str, str] = {}  # why clients that are online are out of the step being planned
        self.choice: Choice | None = None  # of the latest round since the run was opened
        self.room_g = math.inf  # that the step being planned may reserve, whatever the budget has left
        self.step: dict[int, Entry] = {}
        self.ledger = Ledger(self.state.budget_g, self._recall(saved.entries))

    def _recall(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        for entry in entries:
            if entry.job.id >= (self.state.step_first_job or math.inf):
                self.step[entry.job.id] = entry
            yield entry

    @property
    def layout(self) -> Layout:
        assert self.state.task is not None, "no client has joined"
        return self.state.task.layout

    @property
    def keeper(self) -> Keeper:
        assert self._keeper is not None, "there is no model yet"
        return self._keeper

    @cached_property
    def pricing(self) -> Pricing:
        """Ask only once the run has started."""
        return Pricing(self.settings, self.layout, self.state, whole_updates=self.methods.needs_whole_updates)

    def named(self, names: Iterable[str]) -> list[Client]:
        """Clients in name order, so that nothing depends on who connected first."""
        return [self.clients[name] for name in sorted(names)]

    def admitted(self, names: Iterable[str]) -> list[Client]:
        return self.named(name for name in names if not self.state.standings[name].excluded)

    def answers(self) -> list[tuple[Entry, Report]]:
        """The step's accepted jobs, in client order."""
        entries = sorted(self.step.values(), key=lambda entry: entry.job.client)
        return [(entry, entry.report) for entry in entries if entry.report]

    def step_score(self) -> Score | None:
        assert self.state.task is not None
        return pool([report for _, report in self.answers()], self.state.task.metric)

    def download_bytes(self, client: Client) -> int:
        return self.pricing.download_bytes(client, self.state)

    def evaluation_reserve_g(self, grid: Grid) -> float:
        state = self.state
        if state.budget_g is None:
            return 0.0
        # These steps pay for the first model's downloads themselves.
        behind_bytes = (lambda _: 0) if state.opening or state.phase == "probe" else self.download_bytes
        whole_g = budgeting.evaluation_g(self.pricing, self.named(self.clients), grid, state, behind_bytes)
        return min(whole_g, state.budget_g * budgeting.MOST_FOR_EVALUATION)

    def spendable_g(self, grid: Grid) -> float:
        return self.ledger.available_g(keep_g=self.evaluation_reserve_g(grid))

    def cheapest_g(self, clients: Sequence[Client], grid: Grid, hope: budgeting.Hope) -> float:
        return budgeting.cheapest_training_g(
            self.pricing, clients, grid, hope=hope, steps=self.methods.least_steps
        )

    def job_j(self, name: str) -> float:
        """A whole training job's energy, which is the unit of a made-up battery."""
        return self.pricing.quote(self.clients[name], "train").energy_j

    def has_charge(self, client: Client, quote: Quote) -> bool:
        """The first model and the final score are not tied to a round, so a battery can charge for them."""
        battery = self.batteries.get(client.name)
        return not battery or quote.job.kind in ("snapshot", "evaluate") or battery.covers(quote.energy_j)

    def reservation_g(
        self, client: Client, kind: JobKind, grid: Grid, download_bytes: int | None = None
    ) -> float:
        """For a whole job sent now, by default with the download that the client really needs."""
        download_bytes = self.download_bytes(client) if download_bytes is None else download_bytes
        quote = self.pricing.quote(client, kind)
        return self.pricing.entry(client, quote, grid, self.state, download_bytes).reserved_g

    def reserve(
        self,
        clients: Iterable[Client],
        kind: JobKind,
        grid: Grid,
        *,
        limit: float = math.inf,
        steps: Mapping[str, int] | None = None,
    ) -> None:
        """Add a job to the step for each client in turn whose grams fit. No job is made any other way."""
        keep_g = 0.0 if kind == "evaluate" and not self.state.opening else self.evaluation_reserve_g(grid)
        for client in clients:
            if len(self.step) >= limit:
                return
            quote = self.pricing.quote(client, kind, steps[client.name] if steps else None)
            entry = self.pricing.entry(client, quote, grid, self.state, self.download_bytes(client))
            if client.meter and min(self.ledger.available_g(), self.room_g) < math.inf:
                entry = with_allowance(entry, client)
            able = self.has_charge(client, quote) and entry.reserved_g <= self.room_g
            if able and self.ledger.reserve(entry, keep_g=keep_g):
                self.room_g -= entry.reserved_g
                self.step[entry.job.id] = entry
                self.state.next_job += 1

    def unreserve(self) -> None:
        """Take back the step's jobs, before any is saved or sent."""
        for job_id in self.step:
            self.ledger.release(job_id)
        self.state.next_job -= len(self.step)
        self.step = {}

    def set_aside(self, entry: Entry, outcome: Outcome, why: str) -> Entry:
        """Leave an accepted answer out of its step. What it cost stands."""
        self.step[entry.job.id] = entry.model_copy(update={"outcome": outcome, "detail": why, "report": None})
        return self.step[entry.job.id]

    def step_g(self) -> float:
        return math.fsum(entry.grams for entry in self.step.values())

    def rule(self, verdicts: Mapping[str, Verdict]) -> dict[str, Verdict]:
        """Apply a screen's verdicts, except where the operator has decided. Gives the reversals."""
        changes = {}
        for name, verdict in sorted(verdicts.items()):
            standing = self.state.standings[name]
            if standing.excluded and verdict.keep and is_abstention(verdict.reason):
                continue  # It readmits no one.
            standing.fit = None if verdict.fit is None else min(1.0, max(0.0, float(verdict.fit)))
            if not standing.overruled:
                if standing.excluded == verdict.keep:
                    changes[name] = verdict
                standing.excluded, standing.reason = not verdict.keep, verdict.reason
        return changes

    def restart(self) -> None:
        """Go back to the first model, and forget every update."""
        self.state.updates, self.state.aggregator, self._keeper = 0, {}, None
        for standing in self.state.standings.values():
            standing.memory, standing.committed_job, standing.score = None, 0, None
        self.state.best, self.state.strides, self.state.flat_rounds, self.state.recent_scores = (
            None,
            {},
            0,
            [],
        )
        self.begin(self._first_model())

    def begin(self, model: Model) -> None:
        self._keeper = Keeper(model=model)
        self.state.model_digest, self.state.broadcasts = model.digest(), []

    def moved(self, move: Move) -> None:
        state = self.state
        if move.delta:
            sizes = {"delta_bytes": len(move.delta), "buffer_bytes": len(move.buffers)}
            state.broadcasts.append(Broadcast(round=state.round, before=state.model_digest, **sizes))
            state.broadcasts = downlink.worth_keeping(state.broadcasts, self.layout.packing.snapshot_bytes)
        state.model_digest, state.changed_buffers = move.digest, list(move.changed_buffers)
