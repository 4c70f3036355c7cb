"""Finds the run's best model, though each round's is scored by different clients.

A client's score is only ever set against its own last one. The sum of those gains is then what a fleet
with one opinion at a time would report, whoever happened to be chosen.
"""

from lowtide.engine.books import Books
from lowtide.engine.state import Best, is_number


def is_best(books: Books) -> bool:
    """Take in the step's scores. Gives whether the model that they are of is the best so far."""
    state, score = books.state, books.step_score()
    assert state.task is not None
    metric, sign = state.task.metric, 1 if state.task.higher_is_better else -1
    for entry, report in books.answers():
        standing = state.standings[entry.job.client]
        if report.scored_samples and is_number(value := report.scores.get(metric)):
            if standing.score is not None:
                state.gain += sign * report.scored_samples * (value - standing.score)
            standing.score = value
    if score is None or (state.best and state.gain < state.best.gain):
        return False
    state.best = Best(round=state.round, gain=state.gain, score=score)
    return True
