"""Selectors choose who trains in a round. Whatever they ask, the engine keeps to the budget."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from lowtide.carbon.forecast import forecast
from lowtide.carbon.grid import Floats, Grid

BUILTIN = {
    "planner": "lowtide.selection.planner:Planner",
    "random": "lowtide.selection.random:Random",
    "oort": "lowtide.selection.oort:Oort",
    "oort-budget": "lowtide.selection.oort_budget:OortBudget",
    "age": "lowtide.selection.age:Age",
    "greenest": "lowtide.selection.greenest:Greenest",
}


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A client that is online, is not excluded, and has the charge for a job."""

    name: str
    region: str
    samples: int
    gco2_per_kwh: float
    cost_g: float  # what its job would reserve now
    overhead_g: float = 0.0  # the part of that for transfers and scoring, which fewer steps do not save
    steps: int = 1
    duration_s: float  # of that job, modelled
    utility: float | None  # samples · sqrt(mean loss²) in its last job; None until it is first chosen
    probe_score: float | None
    last_round: int  # when it was last chosen; 0 if never
    battery: float | None = None  # its charge above the reserve, from 0 to 1; None on mains power

    def with_steps(self, steps: int) -> "Candidate":
        """The same client for a shorter job."""
        cost_g = self.overhead_g + (self.cost_g - self.overhead_g) * steps / self.steps
        return replace(self, steps=steps, cost_g=cost_g)


@dataclass(frozen=True, kw_only=True)
class View:
    """All that a selector sees. Nothing in it comes from the future."""

    round: int  # from 1
    rounds: int
    limit: int  # the most clients that may train
    candidates: Sequence[Candidate]  # in name order
    available_g: float  # left for training in the whole run; infinite with no budget
    spent_g: float  # on training so far
    slack_s: float = 0.0  # how long the run can wait and still do every round by its deadline
    round_s: float = 0.0  # the grid time that a round takes
    idle_w: Mapping[str, float] = field(default_factory=dict)  # of dedicated machines, by region
    grid: Grid
    rng: np.random.Generator  # seeded by the run and the round
    state: dict[str, Any]  # the selector's own JSON values, saved with the run
    # The selector may say here why it took or left each client, for the coordinator's page.
    reasons: dict[str, str] = field(default_factory=dict)

    def forecast(self, region: str) -> Floats:
        """gCO2/kWh for 24 hours from now: a live provider's forecast, or one made from the past week."""
        return forecast(self.grid, region)

    def shuffled(self) -> list[Candidate]:
        """The candidates in random order, so that a stable sort breaks ties fairly."""
        return [self.candidates[index] for index in self.rng.permutation(len(self.candidates)).tolist()]


class Selector(Protocol):
    """A selector that sets `needs_probe = True` gets probe scores even when screening is off. One that
    calls `with_steps` sets `shortens_jobs = True`, so that training goes on while one step fits.

    One that has `delay_s(view)` is asked that first whenever there is slack, and the round waits so long.
    """

    def select(self, view: View) -> Sequence[Candidate]:
        """Candidates, most wanted first. The engine takes the first `view.limit` that fit the budget."""
