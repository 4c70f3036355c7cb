"""An evaluation by the whole fleet: of the final model and, if the run asks, of the first.

Excluded clients take part, so that a screen cannot flatter the score.
"""

from collections.abc import Sequence

from lowtide import seeds
from lowtide.carbon import Grid
from lowtide.engine import best
from lowtide.engine.books import Books, Commit
from lowtide.engine.state import Contest, is_number
from lowtide.engine.steps import first_model
from lowtide.messages import Client


def able(books: Books, clients: Sequence[Client]) -> list[Client]:
    return [client for client in clients if client.heldout_samples and books.pricing.is_credible(client)]


def plan(books: Books, clients: Sequence[Client], grid: Grid) -> None:
    # If the grams do not cover everyone, a random order keeps the sample fair.
    order = seeds.generator(books.settings.run.seed, "evaluation").permutation(len(clients)).tolist()
    scorers = able(books, [clients[index] for index in order])
    books.reserve(sorted(scorers, key=lambda c: not books.pricing.is_owed_evaluation(c)), "evaluate", grid)


def _scores(books: Books) -> dict[str, float]:
    assert books.state.task is not None
    found = {}
    for entry, report in books.answers():
        client, value = books.clients[entry.job.client], report.scores.get(books.state.task.metric)
        if report.scored_samples == client.heldout_samples and is_number(value):
            found[client.name] = value
    return found


def _contest(books: Books) -> Contest | None:
    """Among the clients that scored both models on the same samples, less those whose data is bad."""
    state, last = books.state, _scores(books)
    pairs = [
        (books.clients[name].heldout_samples, value, last[name])
        for name, value in sorted(state.opening_scores.items())
        if name in last and not state.standings[name].excluded
    ]
    if not (pairs and state.task):
        return None
    samples = sum(pair[0] for pair in pairs)
    before, after = (sum(pair[0] * pair[side] for pair in pairs) / samples for side in (1, 2))
    better = after > before if state.task.higher_is_better else after < before
    return Contest(before=before, after=after, better=better, clients=len(pairs), samples=samples)


def commit(books: Books) -> Commit:
    state = books.state
    if books.step and all(entry.outcome in ("lost", "declined") for entry in books.step.values()):
        return Commit()  # Ask again when an agent is back.
    if state.opening:
        state.opening, state.opening_scores = False, _scores(books)
        state.phase = first_model.next_phase(books)
    else:
        state.score, state.contest, state.phase = books.step_score(), _contest(books), "done"
    return Commit(was_best=best.is_best(books))
