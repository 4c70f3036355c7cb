"""A run at one moment, as the HTTP API, the metrics and the terminal show it."""

from typing import Protocol

from lowtide.engine import RoundRecord, Score
from lowtide.engine.state import Contest, Phase
from lowtide.ledger import Outcome, Totals


class Status(Totals):
    phase: Phase
    waiting_for: str | None
    waiting_until: str | None  # grid time, except when a cap is what it waits for
    waiting_by_plan: bool  # for a time that it knows, or for the operator
    round: int
    rounds: int
    metric: str | None
    higher_is_better: bool | None
    score: Score | None  # the latest one
    best_round: int | None  # after which the model was at its best
    contest: Contest | None  # at the end, if the first model was scored too
    ended_by: str | None
    budget_g: float | None
    planned_g: float | None  # the budget's even share for the rounds so far
    baseline_g: float  # of whole jobs in each round that sent any, with no regard to place or time
    reserved_g: float
    open_jobs: int
    jobs: dict[Outcome, int]  # of committed steps
    clients: int
    clients_online: int
    clients_excluded: int
    gco2_per_kwh: dict[str, float | None]  # at the latest step, in each region that has a client


class Watcher(Protocol):
    """Hears how a run goes, on whichever thread drives it."""

    def status(self, status: Status) -> None: ...

    def round(self, record: RoundRecord) -> None: ...

    def note(self, text: str) -> None: ...

    def problem(self, client: str, text: str) -> None: ...


class Problems:
    """Which problems are worth showing: each once for a client, and for the first few clients only."""

    _MOST_NAMED, _MOST_REMEMBERED = 5, 1000

    def __init__(self) -> None:
        self._named: dict[str, set[str]] = {}

    def is_news(self, client: str, text: str) -> bool:
        if len(self._named) > self._MOST_REMEMBERED:
            self._named.clear()
        named = self._named.setdefault(text, set())
        if news := client not in named and len(named) < self._MOST_NAMED:
            named.add(client)
        return news
