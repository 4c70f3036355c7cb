"""Refuses, before any job is sent, a budget that could not pay for a run to train at all."""

from collections.abc import Collection, Sequence

from lowtide.carbon import Grid
from lowtide.engine import budgeting
from lowtide.engine.books import Books
from lowtide.engine.steps import evaluation, first_model
from lowtide.errors import LowtideError
from lowtide.ledger import grams
from lowtide.messages import Client, JobKind
from lowtide.units import format_grams


def _sender(books: Books, clients: Sequence[Client], grid: Grid) -> Client:
    """The first that the budget covers, which is the one to be asked, or else the cheapest."""
    most_g = books.spendable_g(grid)
    senders = first_model.senders(books, clients, grid)
    return min(senders, key=lambda client: max(most_g, books.reservation_g(client, "snapshot", grid)))


def _training_g(books: Books, client: Client, grid: Grid, download_bytes: int) -> float:
    """Its shortest job, which must fit both as the selector sees it and with its real download."""
    quote = books.pricing.quote(client, "train", books.methods.least_steps)
    gco2_per_kwh = budgeting.hoped(grid, client, "mean")
    entry = books.pricing.entry(client, quote, grid, books.state, download_bytes)
    return max(quote.cost_g(gco2_per_kwh), grams(entry.reserved_j, gco2_per_kwh))


def _needs_g(books: Books, online: Collection[str], grid: Grid, digest: str | None) -> dict[str, float]:
    everyone = books.named(online)
    clients = books.admitted(online) or everyone
    needs_g = {}
    if digest is None:
        sender = _sender(books, clients, grid)
        needs_g["the first model"] = books.reservation_g(sender, "snapshot", grid)
        digest = books.state.standings[sender.name].first_digest or "undeclared"
    sent: set[str] = set()

    def behind_bytes(client: Client) -> int:
        holds = client.name in sent or books.state.standings[client.name].held_digest == digest
        return 0 if holds else books.layout.packing.snapshot_bytes

    def step_g(kind: JobKind, takers: Sequence[Client]) -> float:
        cost_g = sum(books.reservation_g(client, kind, grid, behind_bytes(client)) for client in takers)
        sent.update(client.name for client in takers)
        return cost_g

    if books.settings.run.score_initial_model:
        needs_g["scoring the first model"] = step_g("evaluate", evaluation.able(books, everyone))
    if books.methods.screen_needs_probe:
        needs_g["the probing round"] = step_g("probe", clients)
    needs_g["one training job"] = min(_training_g(books, c, grid, behind_bytes(c)) for c in clients)
    evaluation_g = budgeting.evaluation_g(books.pricing, everyone, grid, books.state, behind_bytes)
    share = budgeting.MOST_FOR_EVALUATION
    needs_g["the final evaluation"] = min(evaluation_g, sum(needs_g.values()) * share / (1 - share))
    return needs_g


def check(books: Books, online: Collection[str], grid: Grid, digest: str | None) -> None:
    """`digest` is of the first model, unless that is to come from a client."""
    needs_g, available_g = _needs_g(books, online, grid, digest), books.ledger.available_g()
    if (least_g := sum(needs_g.values())) > available_g:
        parts = ", ".join(f"{format_grams(cost_g)} for {what}" for what, cost_g in needs_g.items())
        raise LowtideError(
            f"The budget of {format_grams(available_g)} is too small to train at all. "
            f"The run needs {parts}. Raise carbon.budget above {format_grams(least_g)}."
        )
