"""The probing round: every client reports on its data, and the screen decides who stays."""

from collections.abc import Sequence

from lowtide.carbon import Grid
from lowtide.engine import guards
from lowtide.engine.books import Books, Commit
from lowtide.errors import blame
from lowtide.messages import Client
from lowtide.screening import Probe, Verdict

_UNUSABLE = Verdict(keep=False, reason="its probe gave no usable number")


def plan(books: Books, clients: Sequence[Client], grid: Grid) -> None:
    # To a selector, probes are only a first guess at utility: not worth most of the training budget.
    cost_g = sum(books.reservation_g(client, "probe", grid) for client in clients)
    if books.methods.screen_needs_probe or cost_g <= books.spendable_g(grid) / 2:
        books.reserve(clients, "probe", grid)


def commit(books: Books) -> Commit:
    state, rulings = books.state, {}
    if books.step and not books.answers():
        return Commit()  # Nobody answered, so probe again rather than train unscreened.
    most_rms = guards.most_claimed(books, (report.gradient_rms for _, report in books.answers()))
    for entry, report in books.answers():
        if report.gradient_rms > most_rms:
            books.set_aside(entry, "refused", "its gradient norm is many times the usual one")
    most_samples = guards.most_samples(books)
    probes = [
        Probe(
            client=client.name,
            samples=int(min(client.samples, most_samples)),
            gradient_rms=report.gradient_rms,
        )
        for entry, report in books.answers()
        for client in [books.clients[entry.job.client]]
    ]
    for probe in probes:
        state.standings[probe.client].probe_score = probe.score
    if books.methods.screen_needs_probe:
        rulings = books.rule({e.job.client: _UNUSABLE for e in books.step.values() if e.outcome == "refused"})
        with blame("The screen"):
            rulings |= books.rule(books.methods.screen.judge(probes, state.screen))
    state.phase = "train"
    return Commit(rulings=rulings)
