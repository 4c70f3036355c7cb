"""The sums that look ahead: a share in grams, what to keep for the end, and whether a run can go on."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Literal

from lowtide.carbon import Grid
from lowtide.engine.checks import Refused
from lowtide.engine.pricing import Pricing
from lowtide.engine.state import GONE_ROUNDS, State
from lowtide.ledger import grams
from lowtide.messages import Client
from lowtide.settings import Budget, RunSection

Hope = Literal["now", "mean", "low"]
MOST_FOR_EVALUATION = 0.5  # of a budget, kept back for the final one


def whole_g(run: RunSection, pricing: Pricing, clients: Sequence[Client], grid: Grid) -> float | None:
    """Rounds × clients per round × mean job energy × the past week's mean intensity."""
    means = [mean for client in clients if (mean := grid.reading(client.region).week_mean) is not None]
    jobs = run.rounds * min(run.clients_per_round, len(clients))
    believed = [c for c in clients if pricing.is_credible(c) and not pricing.is_outsized(c)]
    job_j = fmean(pricing.quote(client, "train").energy_j for client in believed or clients)
    return grams(jobs * job_j, fmean(means)) if means else None


def baseline_g(run: RunSection, pricing: Pricing, clients: Sequence[Client], grid: Grid) -> float:
    """One round of whole jobs for clients drawn at random, each at its region's mean for the past week."""

    def job_g(client: Client) -> float:
        reading = grid.reading(client.region)
        mean = reading.gco2_per_kwh if reading.week_mean is None else reading.week_mean
        return grams(pricing.quote(client, "train").energy_j, mean)

    return min(run.clients_per_round, len(clients)) * fmean(map(job_g, clients))


def budget_g(budget: Budget, state: State) -> float | None:
    if budget.share is None:
        return budget.grams
    if state.whole_g is None:
        raise Refused(
            "A budget given as a share needs the past week's intensity, and the carbon source has none for "
            "these clients' regions. Give carbon.budget in grams."
        )
    return budget.share * state.whole_g


def evaluation_g(
    pricing: Pricing,
    clients: Sequence[Client],
    grid: Grid,
    state: State,
    behind_bytes: Callable[[Client], int],
) -> float:
    """The final evaluation at each region's worst recent intensity."""
    total_g = 0.0
    for client in clients:
        reading = grid.reading(client.region)
        if pricing.is_owed_evaluation(client) and state.standings[client.name].away_rounds < GONE_ROUNDS:
            energy_j = pricing.evaluation_j(client, behind_bytes(client))
            total_g += grams(energy_j, max(reading.week_high or 0, reading.gco2_per_kwh))
    return total_g


def hoped(grid: Grid, client: Client, hope: Hope) -> float:
    """Its intensity now, or the past week's mean or lowest if that is less."""
    reading = grid.reading(client.region)
    past = {"now": None, "mean": reading.week_mean, "low": reading.week_low}[hope]
    return reading.gco2_per_kwh if past is None else min(past, reading.gco2_per_kwh)


def cheapest_training_g(
    pricing: Pricing,
    clients: Sequence[Client],
    grid: Grid,
    *,
    hope: Hope,
    steps: int | None,
) -> float:
    return min(pricing.quote(client, "train", steps).cost_g(hoped(grid, client, hope)) for client in clients)
