"""The final evaluation. Excluded clients take part, so that a screen cannot flatter the score."""

from collections.abc import Sequence

from lowtide import seeds
from lowtide.carbon import Grid
from lowtide.engine import best
from lowtide.engine.books import Books, Commit
from lowtide.messages import Client


def plan(books: Books, clients: Sequence[Client], grid: Grid) -> None:
    # If the grams do not cover everyone, a random order keeps the sample fair.
    order = seeds.generator(books.settings.run.seed, "evaluation").permutation(len(clients))
    able = (c for index in order if (c := clients[index]).heldout_samples and books.pricing.is_credible(c))
    books.reserve(sorted(able, key=lambda c: not books.pricing.is_owed_evaluation(c)), "evaluate", grid)


def commit(books: Books) -> Commit:
    if books.step and all(entry.outcome in ("lost", "declined") for entry in books.step.values()):
        return Commit()  # Ask again when an agent is back.
    books.state.score = books.step_score()
    books.state.phase = "done"
    return Commit(was_best=best.is_best(books))
