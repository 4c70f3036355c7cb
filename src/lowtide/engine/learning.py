"""What a metered device's jobs really take, against what its profile says. Later jobs are priced by it."""

from lowtide.engine.books import Books
from lowtide.engine.state import Cost

_DECAY = 0.5  # for each later job of the same kind


def learn(books: Books) -> None:
    """From the step's answers. A probe or an audit is unlike training, so each kind has its own factor."""
    for entry, report in books.answers():
        if report.energy_kind == "measured" and report.energy_j > 0:
            client, costs = books.clients[entry.job.client], books.state.standings[entry.job.client].costs
            before = costs.get(entry.job.kind, Cost())
            flops = min(client.done_flops(entry.job, report), client.most_flops(entry.job))
            if (modelled_j := client.profile.energy_j(flops, 0)) > 0:
                costs[entry.job.kind] = Cost(
                    measured_j=_DECAY * before.measured_j + max(0.0, entry.energy_j - entry.transfer_j),
                    modelled_j=_DECAY * before.modelled_j + modelled_j,
                )
                books.pricing.forget(client.name)
