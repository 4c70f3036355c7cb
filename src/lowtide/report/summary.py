"""`summary.json`: how a run ended, what it cost, and each client's part in it."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from lowtide.engine import Score, State
from lowtide.engine.state import Contest
from lowtide.ledger import Totals
from lowtide.messages import Client
from lowtide.preparation import Setup
from lowtide.report.tally import Part, Tally
from lowtide.units import format_time


class ClientSummary(BaseModel):
    name: str
    region: str
    meter: str = ""
    samples: int
    rounds: int  # in which its update was used
    carbon_g: float
    probe_score: float | None
    fit: float | None = None  # in its latest audit
    excluded: bool
    reason: str
    score: float | None  # the final model's, on its held-out data


class Saving(BaseModel):
    """An estimate, against whole jobs at random in each round that sent any, with no waiting."""

    baseline_g: float
    share: float
    share_with_idle: float | None  # if any site has declared idle power


class Summary(Totals):
    format: int = 1
    finished: bool
    ended_by: str | None
    rounds: int
    trained_rounds: int  # those that had a usable update
    accuracy: float | None
    metric: str
    score: Score | None
    best_round: int | None = None  # after which the model was at its best
    contest: Contest | None = None  # if the first model was scored too
    budget_g: float | None
    idle_j: float = 0.0  # between jobs, which is not part of `energy_j` or the budget
    idle_g: float = 0.0
    saving: Saving | None = None
    excluded: list[str]
    corrupt: list[str] | None  # None for a real fleet
    samples_trained: int
    unused_jobs: int  # whatever the reason
    start: str
    end: str
    carbon_source: str
    carbon_data: str  # the provider or the file
    intensity_kinds: list[str]
    energy_kinds: list[str]
    methods: dict[str, str]
    clients: list[ClientSummary]
    parts: list[Part]
    settings: dict[str, Any]


def _client(client: Client, state: State, tally: Tally, carbon_g: float) -> ClientSummary:
    assert state.task is not None
    standing = state.standings[client.name]
    return ClientSummary(
        name=client.name,
        region=client.region,
        meter=client.meter,
        samples=client.samples,
        rounds=tally.rounds[client.name],
        carbon_g=carbon_g,
        probe_score=standing.probe_score,
        fit=standing.fit,
        excluded=standing.excluded,
        reason=standing.reason,
        score=tally.final_scores.get(client.name, {}).get(state.task.metric),
    )


def _saving(state: State, carbon_g: float) -> Saving | None:
    if not (baseline_g := state.baseline_g):
        return None
    idle = state.idle
    with_idle = 1 - (carbon_g + idle.carbon_g) / (baseline_g + idle.carbon_g - idle.waiting_g)
    return Saving(
        baseline_g=baseline_g,
        share=1 - carbon_g / baseline_g,
        share_with_idle=with_idle if idle.energy_j else None,
    )


def summarise(setup: Setup, state: State, members: Iterable[Client], totals: Totals, tally: Tally) -> Summary:
    assert state.task is not None
    settings, parts, grams = setup.settings, tally.parts, defaultdict[str, float](float)
    for part in parts:
        grams[part.client] += part.carbon_g
    clients = [_client(client, state, tally, grams[client.name]) for client in members]
    return Summary(
        **totals.model_dump(),
        finished=state.phase == "done",
        ended_by=state.ended_by,
        rounds=state.round,
        trained_rounds=state.trained_rounds,
        accuracy=state.score.metrics.get("accuracy") if state.score else None,
        metric=state.task.metric,
        score=state.score,
        best_round=state.best.round if state.best else None,
        contest=state.contest,
        budget_g=state.budget_g,
        idle_j=state.idle.energy_j,
        idle_g=state.idle.carbon_g,
        saving=_saving(state, totals.carbon_g),
        excluded=[client.name for client in clients if client.excluded],
        corrupt=[m.site.name for m in setup.members if m.site.corruption] if setup.members else None,
        samples_trained=tally.samples_trained,
        unused_jobs=tally.outcomes.total() - tally.outcomes["open"] - tally.outcomes["accepted"],
        start=format_time(state.start_s),
        end=format_time(state.free_s),
        carbon_source=setup.source.name,
        carbon_data=state.carbon_data or Path(setup.source.name).name,
        intensity_kinds=sorted({part.intensity_kind for part in parts}),
        energy_kinds=sorted({part.energy_kind for part in parts}),
        methods={
            "screening": settings.screening.method,
            "selection": settings.selection.policy,
            "aggregation": settings.aggregation.method,
            "compression": settings.compression.method,
        },
        clients=clients,
        parts=parts,
        settings=settings.record(),
    )
