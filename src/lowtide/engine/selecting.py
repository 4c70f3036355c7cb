"""What a selector is shown, and how long it may put a round off."""

from collections.abc import Sequence

from lowtide import seeds
from lowtide.carbon import Grid
from lowtide.engine import guards, idling
from lowtide.engine.books import Books
from lowtide.engine.pricing import reservation_j
from lowtide.engine.state import Hold
from lowtide.errors import blame
from lowtide.ledger import grams
from lowtide.messages import Client, Job
from lowtide.selection import Candidate, View
from lowtide.units import HOUR_S

LEAST_DELAY_S = 60.0


def _candidate(books: Books, client: Client, grid: Grid, most_samples: float) -> Candidate:
    standing, quote = books.state.standings[client.name], books.pricing.quote(client, "train")
    gco2_per_kwh, battery = grid.reading(client.region).gco2_per_kwh, books.batteries.get(client.name)
    transfer_bytes = books.pricing.transfer_bytes(client, books.state)

    def cost_g(job: Job) -> float:
        """The very sum that will be reserved, so that what a selector can afford is never dropped."""
        return grams(reservation_j(client, books.pricing.flops(client, job), transfer_bytes), gco2_per_kwh)

    return Candidate(
        name=client.name,
        region=client.region,
        samples=int(min(client.samples, most_samples)),
        gco2_per_kwh=gco2_per_kwh,
        cost_g=cost_g(quote.job),
        overhead_g=cost_g(books.pricing.quote(client, "train", 0).job),
        steps=quote.job.steps,
        duration_s=quote.duration_s,
        utility=standing.utility,
        probe_score=standing.probe_score,
        last_round=standing.last_round,
        battery=battery.level if battery else None,
    )


def _round_s(books: Books, clients: Sequence[Client]) -> float:
    """The longest that a round could take."""
    return max([books.settings.run.interval, *(books.pricing.quote(c, "train").duration_s for c in clients)])


def _slack_s(books: Books, clients: Sequence[Client], grid: Grid) -> float:
    state, run = books.state, books.settings.run
    if run.deadline is None:
        return 0.0
    needed_s = (run.rounds - state.round) * _round_s(books, clients)
    return max(0.0, state.start_s + run.deadline - grid.time_s - needed_s)


def view(books: Books, clients: Sequence[Client], grid: Grid) -> View:
    state, run = books.state, books.settings.run
    able = [client for client in clients if books.has_charge(client, books.pricing.quote(client, "train"))]
    most_samples = guards.most_samples(books)
    return View(
        round=state.round + 1,
        rounds=max(run.planned_rounds, state.round + 1),
        limit=min(run.clients_per_round, len(able)),
        candidates=[_candidate(books, client, grid, most_samples) for client in able],
        available_g=books.spendable_g(grid),
        spent_g=state.training_g,
        slack_s=_slack_s(books, clients, grid),
        round_s=_round_s(books, clients),
        idle_w=idling.watts_by_region(books),
        grid=grid,
        rng=seeds.generator(run.seed, "selection", state.round + 1),
        state=state.selector,
    )


def delay(books: Books, clients: Sequence[Client], grid: Grid) -> Hold | None:
    """A wait that the deadline can spare: for batteries if all are flat, or else as the selector asks."""
    may_wait = books.batteries or hasattr(books.methods.selector, "delay_s")
    if not may_wait or _slack_s(books, clients, grid) < LEAST_DELAY_S:
        return None
    seen = view(books, clients, grid)
    reason, delay_s = "batteries to charge", HOUR_S
    if seen.candidates:
        with blame("The selector"):
            reason, delay_s = "cleaner power", getattr(books.methods.selector, "delay_s", lambda _: 0.0)(seen)
    if not delay_s >= LEAST_DELAY_S:
        return None
    return Hold(reason=reason, from_s=grid.time_s, until_s=grid.time_s + min(delay_s, seen.slack_s))
