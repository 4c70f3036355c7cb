"""Spends a budget over the whole run, choosing when each round starts, who trains and how much."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from lowtide import ledger
from lowtide.selection import Candidate, View
from lowtide.selection.knapsack import knapsack
from lowtide.selection.pacing import allowance_g
from lowtide.tensors import Array
from lowtide.units import HOUR_S

# Worth grows with the rounds waited, to this power. Lower favours clean regions, and higher even turns.
STALENESS_POWER = 0.7
# A client that has never trained counts as having waited this many rounds more.
UNHEARD_ROUNDS = 10
# Every client gets a first turn within this share of the run.
HEARING = 0.5
# A forecast saving smaller than this is not worth an hour's wait.
LEAST_SAVING = 0.02
_NEARLY_FREE_GCO2_PER_KWH = 25.0
_SEARCH_STEPS = 2_000


def _staleness(client: Candidate, view: View) -> float:
    """Rounds waited, discounted for a low battery. A full one is wasting what it harvests."""
    waited = view.round - client.last_round + (0 if client.last_round else UNHEARD_ROUNDS)
    return waited * (1.0 if client.battery is None else client.battery)


def _explain(view: View, clients: Iterable[Candidate], reason: str) -> None:
    view.reasons.update((client.name, reason) for client in clients)


def _within(client: Candidate, grams: float) -> Candidate | None:
    """The longest job of the client's that costs at most `grams`."""
    if client.cost_g <= grams:
        return client
    if client.overhead_g >= grams:
        return None
    steps = int(client.steps * (grams - client.overhead_g) / (client.cost_g - client.overhead_g))
    return client.with_steps(steps) if steps else None


def _overdue(clients: Sequence[Candidate], view: View) -> list[Candidate]:
    """The unheard clients that must start now for all to be heard in time, cleanest first."""
    unheard = sorted((c for c in clients if not c.last_round), key=lambda client: client.gco2_per_kwh)
    may_remain = int(len(clients) * max(0.0, 1 - view.round / (HEARING * view.rounds)))
    return unheard[: min(view.limit, max(0, len(unheard) - may_remain))]


def _prices(view: View) -> Array:
    """The next 24 hours' intensity, weighted towards the regions where a budget buys most work."""
    regions = Counter(client.region for client in view.candidates)
    forecasts = np.array([view.forecast(region) for region in regions])
    weights = np.array([*regions.values()]) / (forecasts.mean(1) + _NEARLY_FREE_GCO2_PER_KWH) ** 2
    return np.asarray(weights @ forecasts)


def _outweighs_idling(view: View, prices: Array, bar: float) -> bool:
    """Whether the work that would move to the next clean hour saves more than the wait for it burns."""
    if not view.idle_w:
        return True
    hours = int(np.argmax(prices <= bar))
    idle_g = sum(
        ledger.grams(w * HOUR_S, view.forecast(region)[:hours].sum()) for region, w in view.idle_w.items()
    )
    rounds = min(view.rounds - view.round + 1, max(1.0, hours * HOUR_S / view.round_s))
    round_g = min(allowance_g(view), view.limit * fmean(client.cost_g for client in view.candidates))
    return bool(rounds * round_g * (1 - prices[hours] / prices[0]) > idle_g)


@dataclass(frozen=True, kw_only=True)
class Planner:
    shortens_jobs = True

    wait: bool = True

    def delay_s(self, view: View) -> float:
        """An hour, unless this one is among the cleanest that the remaining rounds need."""
        if not self.wait:
            return 0.0
        needed_s = (view.rounds - view.round + 1) * view.round_s
        prices = _prices(view)
        bar = np.quantile(prices, needed_s / (needed_s + view.slack_s))
        return (
            HOUR_S if prices[0] > (1 + LEAST_SAVING) * bar and _outweighs_idling(view, prices, bar) else 0.0
        )

    def select(self, view: View) -> list[Candidate]:
        clients = sorted(view.shuffled(), key=lambda client: -_staleness(client, view))
        left_g = allowance_g(view)
        if math.fsum(client.cost_g for client in clients[: view.limit]) <= left_g:
            _explain(view, clients, "others were more due a turn")
            _explain(view, clients[: view.limit], "its turn had come, and the round's grams covered it")
            return clients[: view.limit]
        chosen, overdue = {}, _overdue(clients, view)
        # A first turn may borrow from later rounds, unless all such turns would leave them too little.
        owed_g = math.fsum(client.with_steps(1).cost_g for client in clients if not client.last_round)
        for index, client in enumerate(overdue):
            job = _within(client, left_g / (len(overdue) - index)) or client.with_steps(1)
            if job.cost_g <= left_g or owed_g <= view.available_g / 2:
                chosen[job.name] = job
                left_g = max(0.0, left_g - job.cost_g)
        rest = [client for client in clients if client.name not in chosen]
        _explain(view, chosen.values(), "it had not yet been heard")
        _explain(view, rest, "even one step cost more than the round had left")
        return [*chosen.values(), *self._best(rest, left_g, view.limit - len(chosen), view)]

    def _best(self, clients: Sequence[Candidate], grams: float, limit: int, view: View) -> list[Candidate]:
        """The jobs with the most worth: data trained on, times a power of its staleness."""
        offers = [(client, job) for client in clients if (job := _within(client, grams))]
        _explain(
            view, (client for client, _ in offers), "others offered more fresh data for the round's grams"
        )
        if not (offers and limit):
            return []
        worth = [
            c.samples * job.steps / c.steps * _staleness(c, view) ** STALENESS_POWER for c, job in offers
        ]
        costs = [job.cost_g for _, job in offers]
        picks = knapsack(worth, costs, capacity=grams, limit=limit, most_steps=_SEARCH_STEPS)
        best = [offers[index][1] for index in picks]
        _explain(view, best, "it offered the most fresh data for the round's grams")
        return best
