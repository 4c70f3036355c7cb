"""Finds the run's best model, and when it is good enough, though each round's is scored by different clients.

A client's score is only ever set against its own last one. The sum of those gains is then what a fleet
with one opinion at a time would report, whoever happened to be chosen.
"""

from lowtide.engine.books import Books
from lowtide.engine.state import Best, Ending, is_number

# One round's few clients can be lucky, so a target must hold over this many.
TARGET_ROUNDS = 3


def is_best(books: Books) -> bool:
    """Take in the step's scores. Gives whether the model that they are of is the best so far."""
    state, score, compared = books.state, books.step_score(), False
    assert state.task is not None
    metric, sign = state.task.metric, 1 if state.task.higher_is_better else -1
    for entry, report in books.answers():
        standing = state.standings[entry.job.client]
        if report.scored_samples and is_number(value := report.scores.get(metric)):
            if standing.score is not None:
                state.gain += sign * report.scored_samples * (value - standing.score)
                compared = True
            standing.score = value
    if score is None:
        return False
    state.recent_scores = [*state.recent_scores, score][-TARGET_ROUNDS:]
    state.flat_rounds = state.flat_rounds + compared if state.best and state.gain <= state.best.gain else 0
    if state.best and state.gain < state.best.gain:
        return False
    state.best = Best(round=state.round, gain=state.gain, score=score)
    return True


def _on_target(books: Books, target: float) -> bool:
    task, scores = books.state.task, books.state.recent_scores
    if not task or len(scores) < TARGET_ROUNDS:
        return False
    mean = sum(s.metrics[task.metric] * s.samples for s in scores) / sum(s.samples for s in scores)
    return mean >= target if task.higher_is_better else mean <= target


def good_enough(books: Books) -> Ending | None:
    run = books.settings.run
    if run.target is not None and _on_target(books, run.target):
        return "target"
    return "plateau" if run.patience and books.state.flat_rounds >= run.patience else None
