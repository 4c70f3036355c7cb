"""What dedicated machines draw between jobs. It is counted beside the budget, which is for jobs alone."""

from collections import defaultdict

from lowtide.carbon import Grid
from lowtide.engine.books import Books
from lowtide.engine.state import GONE_ROUNDS
from lowtide.engine.waiting import INTERVAL
from lowtide.ledger import grams
from lowtide.messages import Client


def _dedicated(books: Books) -> list[Client]:
    standings = books.state.standings
    return books.named(
        name
        for name, c in books.clients.items()
        if c.profile.idle_watts and standings[name].away_rounds < GONE_ROUNDS
    )


def watts_by_region(books: Books) -> dict[str, float]:
    watts: dict[str, float] = defaultdict(float)
    for client in _dedicated(books):
        watts[client.region] += client.profile.idle_j(1)
    return dict(watts)


def accrue(books: Books, grid: Grid) -> None:
    """Up to now, at the intensity with which that time began."""
    idle, hold = books.state.idle, books.state.hold
    elapsed_s = max(0.0, grid.time_s - idle.until_s)
    by_choice = hold is not None and hold.reason != INTERVAL and hold.until_s > idle.until_s
    clients, before = _dedicated(books), idle.gco2_per_kwh
    now = {client.region: grid.reading(client.region).gco2_per_kwh for client in clients}
    for client in clients:
        busy_s = idle.busy_s.pop(client.name, 0.0)
        energy_j = client.profile.idle_j(max(0.0, elapsed_s - busy_s))
        carbon_g = grams(energy_j, before.get(client.region, now[client.region]))
        idle.energy_j += energy_j
        idle.carbon_g += carbon_g
        idle.waiting_g += by_choice * carbon_g
    idle.until_s, idle.gco2_per_kwh = grid.time_s, now


def note_jobs(books: Books) -> None:
    jobs = (entry for entry in books.step.values() if books.clients[entry.job.client].profile.idle_watts)
    books.state.idle.busy_s = {entry.job.client: entry.duration_s for entry in jobs}
