"""Refuses, before any job is sent, a budget that could not pay for a run to train at all."""

from collections.abc import Collection, Sequence

from lowtide.carbon import Grid
from lowtide.engine import budgeting
from lowtide.engine.books import Books
from lowtide.engine.steps import evaluation, first_model
from lowtide.errors import LowtideError
from lowtide.messages import Client, JobKind
from lowtide.units import format_grams


def _sender(books: Books, clients: Sequence[Client], grid: Grid) -> Client:
    """The first that the budget covers, which is the one to be asked, or else the cheapest."""
    most_g = books.spendable_g(grid)
    senders = first_model.senders(books, clients, grid)
    return min(senders, key=lambda client: max(most_g, books.reservation_g(client, "snapshot", grid)))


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
    download_g = min(books.reservation_g(c, "snapshot", grid) if behind_bytes(c) else 0.0 for c in clients)
    needs_g["one training job"] = max(download_g, books.cheapest_g(clients, grid, "mean"))
    needs_g["the final evaluation"] = budgeting.evaluation_reserve_g(
        books.pricing, everyone, grid, books.state, (lambda _: 0) if sent else behind_bytes
    )
    return needs_g


def check(books: Books, online: Collection[str], grid: Grid, digest: str | None) -> None:
    """`digest` is of the first model, unless that is to come from a client."""
    needs_g, available_g = _needs_g(books, online, grid, digest), books.ledger.available_g()
    if sum(needs_g.values()) > available_g:
        parts = ", ".join(f"{format_grams(cost_g)} for {what}" for what, cost_g in needs_g.items())
        raise LowtideError(
            f"The budget of {format_grams(available_g)} is too small to train at all. "
            f"The run needs {parts}. Raise carbon.budget."
        )
