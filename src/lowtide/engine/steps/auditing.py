"""Audits between rounds: when one is due, who is in it, and what the screen makes of it."""

import math
from collections.abc import Sequence
from itertools import accumulate

from lowtide.audit import Audit
from lowtide.carbon import Grid
from lowtide.engine.books import Books, Commit
from lowtide.engine.state import LastAudit
from lowtide.errors import blame
from lowtide.messages import Client
from lowtide.screening import LEAST_AUDITED, Verdict, abstention

WARM_UP_ROUNDS = 3
RESTART_SHARE = 0.1
# Routine audits come at rounds 3, 9, 27 and so on, then at this interval, but not just before the end.
GROWTH = 3
LONGEST_GAP_ROUNDS = 100
LAST_SHARE = 0.9
# The rounds since the last audit must have been worth this many times an audit's cost.
ROUTINE_SPACING = 10
NEWCOMER_SPACING = 4
LONGEST_HOLD_ROUNDS = 10
MOST_OF_BUDGET = 0.25
PANEL = 30
LARGEST_PANEL = 100


def _is_new(books: Books, client: Client) -> bool:
    standing = books.state.standings[client.name]
    return standing.audited_round is None and not (standing.overruled or client.opaque)


def _panel(books: Books, clients: Sequence[Client]) -> list[Client]:
    """Newcomers and the excluded, with enough peers to judge them by: those audited longest ago."""
    standings = books.state.standings
    able = [
        client
        for client in clients
        if not (standings[client.name].overruled and standings[client.name].excluded)
        and not client.opaque
        and books.has_charge(client, books.pricing.quote(client, "audit"))
    ]
    able.sort(
        key=lambda client: (standings[client.name].audited_round or 0, -standings[client.name].last_round)
    )
    new = [client for client in able if _is_new(books, client)][:LARGEST_PANEL]
    known = [client for client in able if not _is_new(books, client)]
    out = [client for client in known if standings[client.name].excluded][: PANEL // 2]
    peers = [client for client in known if not standings[client.name].excluded]
    return new + out + peers[: max(0, PANEL - len(new))]


def _affordable(books: Books, panel: Sequence[Client], grid: Grid) -> list[Client]:
    """As many as the budget can spare, cheapest first. They are also the ones that will train most."""
    costs_g = {client.name: books.reservation_g(client, "audit", grid) for client in panel}
    cheapest, most_g = sorted(costs_g, key=costs_g.__getitem__), MOST_OF_BUDGET * books.spendable_g(grid)
    totals_g = accumulate(costs_g[name] for name in cheapest)
    return books.named(name for name, total_g in zip(cheapest, totals_g, strict=True) if total_g <= most_g)


def _routine(books: Books, last: LastAudit) -> bool:
    due_round = min(GROWTH * last.round, last.round + LONGEST_GAP_ROUNDS)
    return due_round <= books.state.round <= LAST_SHARE * books.settings.run.planned_rounds


def _appeal(books: Books, last: LastAudit, panel: Sequence[Client]) -> bool:
    """However tight the budget, an exclusion from early in the run is looked at again half way."""
    rounds = books.settings.run.planned_rounds
    due = last.round < rounds / 4 and books.state.round >= rounds / 2
    return due and any(books.state.standings[client.name].excluded for client in panel)


def _earned(books: Books, last: LastAudit, panel: Sequence[Client], grid: Grid, spacing: int) -> bool:
    """In energy spent, and in those rounds' part of the budget."""
    state, usual = books.state, [(books.pricing.quote(client, "audit"), client.region) for client in panel]
    cost_j = math.fsum(quote.energy_j for quote, _ in usual)
    cost_g = math.fsum(quote.cost_g(grid.reading(region).gco2_per_kwh) for quote, region in usual)
    share = (state.round - last.round) / books.settings.run.planned_rounds
    return books.ledger.totals.energy_j - last.energy_j >= spacing * cost_j and (
        state.budget_g is None or share * state.budget_g >= spacing * cost_g
    )


def _abstain(books: Books, names: set[str], why: str) -> None:
    books.rule(dict.fromkeys(names, abstention(why)))


def _held_back(books: Books, clients: Sequence[Client], new: set[str]) -> set[str]:
    _abstain(books, new, "it is still waiting for an audit")
    # Holding back nearly everyone would stop the training that pays for the next audit.
    if len(books.admitted(client.name for client in clients if client.name not in new)) < LEAST_AUDITED:
        return set()
    for name in new:
        books.state.standings[name].held_rounds += 1
    return {name for name in new if books.state.standings[name].held_rounds <= LONGEST_HOLD_ROUNDS}


def due(books: Books, clients: Sequence[Client], grid: Grid) -> tuple[list[Client], set[str]]:
    """Who to audit now, if anyone. Otherwise, the newcomers that must wait for an audit before they train."""
    last = books.state.last_audit
    if not books.methods.screen_audits or books.state.trained_rounds < WARM_UP_ROUNDS:
        return [], set()
    routine = last is None or _routine(books, last)
    new = {client.name for client in clients if _is_new(books, client)}
    if not (routine or new):
        return [], set()
    if len(panel := _panel(books, clients)) < LEAST_AUDITED:
        _abstain(books, new, f"fewer than {LEAST_AUDITED} clients were there to compare")
        return [], set()
    if len(panel := _affordable(books, panel, grid)) < LEAST_AUDITED:
        _abstain(books, new, "an audit would take too much of the budget")
        return [], set()
    waiting = any(client.name in new for client in panel)
    if (
        last is None
        or (waiting and _earned(books, last, panel, grid, NEWCOMER_SPACING))
        or (routine and (_earned(books, last, panel, grid, ROUTINE_SPACING) or _appeal(books, last, panel)))
    ):
        return panel, set()
    return [], _held_back(books, clients, new)


def plan(books: Books, clients: Sequence[Client], grid: Grid) -> None:
    books.reserve(clients, "audit", grid)


def _worth_restarting(books: Books) -> bool:
    """Bad data in the warm-up harms a model for good, and those few rounds are cheap to do again."""
    state = books.state
    early = state.round <= RESTART_SHARE * books.settings.run.planned_rounds
    tainted = any(standing.excluded and standing.committed_job for standing in state.standings.values())
    return bool(state.first_digest) and early and tainted


def commit(books: Books) -> Commit:
    state, rulings = books.state, {}
    audits = {
        entry.job.client: Audit.from_bytes(books.payload(entry.job.id), entry.job.audit_samples)
        for entry, _ in books.answers()
    }
    failed = {entry.job.client for entry in books.step.values() if entry.outcome in ("failed", "refused")}
    _abstain(books, failed, "its audit failed")
    judged = set(audits) if len(audits) >= LEAST_AUDITED else set()
    if judged:
        excluded = {name for name in audits if state.standings[name].excluded}
        books.rule(dict.fromkeys(judged - excluded, Verdict(keep=True, reason="")))
        with blame("The screen"):
            rulings = books.rule(books.methods.screen.review(audits, excluded, state.screen))
    for name in failed | judged:
        state.standings[name].audited_round, state.standings[name].held_rounds = state.round, 0
    state.last_audit = LastAudit(round=state.round, energy_j=books.ledger.totals.energy_j)
    state.phase = "train"
    if restarted := _worth_restarting(books):
        books.restart()
    state.first_digest = ""
    return Commit(keeper=books.keeper if restarted else None, rulings=rulings, restarted=restarted)
