"""A run's headline figures in words, for the terminal and the report alike."""

from collections.abc import Sequence

from lowtide.engine import RoundRecord, Score
from lowtide.engine.state import Contest
from lowtide.ledger import Totals
from lowtide.report.summary import Summary
from lowtide.screening import NOT_JUDGED, is_abstention
from lowtide.units import counted, format_bytes, format_grams, format_joules

_ENDINGS = {
    "budget": ", until the budget was spent",
    "deadline": ", until the deadline",
    "target": ", until the target",
    "plateau": ", until a plateau",
}


def metric_value(metric: str, value: float | None) -> str:
    if value is None:
        return "not measured"
    return f"{value:.1%}" if metric == "accuracy" else f"{value:.4g}"


def score_value(metric: str, score: Score | None) -> str:
    return metric_value(metric, score.metrics.get(metric) if score else None)


def coverage(score: Score) -> str:
    return f"{counted(score.samples, 'held-out sample')} at {counted(score.clients, 'client')}"


def carbon(totals: Totals, budget_g: float | None) -> str:
    return format_grams(totals.carbon_g) + ("" if budget_g is None else f" of {format_grams(budget_g)}")


def saved_bytes(totals: Totals) -> str:
    return format_bytes(
        max(0, totals.dense_bytes_up + totals.dense_bytes_down - totals.bytes_up - totals.bytes_down)
    )


def traffic(totals: Totals) -> tuple[str, str, str]:
    moved, dense = totals.bytes_up + totals.bytes_down, totals.dense_bytes_up + totals.dense_bytes_down
    ways = f"{format_bytes(totals.bytes_up)} up and {format_bytes(totals.bytes_down)} down"
    ratio = f", {dense / moved:.1f} times as much" if moved else ""
    return "Traffic", format_bytes(moved), f"{ways}; float32 takes {format_bytes(dense)}{ratio}"


def _saving(summary: Summary) -> list[tuple[str, str, str]]:
    if not (saving := summary.saving):
        return []
    against = f"estimated, against {format_grams(saving.baseline_g)} for whole jobs at random"
    if saving.share_with_idle is None:
        return [("Saving", f"{saving.share:.0%}", f"{against}; idle power is not counted")]
    idle = f"{saving.share_with_idle:.1%} with the {format_grams(summary.idle_g)} of idle power"
    return [("Saving", f"{saving.share:.0%}", f"{against}; {idle}")]


def verdict(metric: str, contest: Contest) -> str:
    before, after = (metric_value(metric, value) for value in (contest.before, contest.after))
    return f"{after} against the first model's {before}, on the same {counted(contest.samples, 'sample')}"


def _score(summary: Summary, rounds: Sequence[RoundRecord]) -> tuple[str, str]:
    """An unfinished run has only its latest round's."""
    if summary.score:
        since = f"; {verdict(summary.metric, summary.contest)}" if summary.contest else ""
        return score_value(summary.metric, summary.score), coverage(summary.score) + since
    for record in () if summary.finished else reversed(rounds):
        if record.score:
            return score_value(
                summary.metric, record.score
            ), f"in round {record.round}, on {coverage(record.score)}"
    return score_value(summary.metric, None), "no client has scored the model"


def headlines(summary: Summary, rounds: Sequence[RoundRecord] = ()) -> list[tuple[str, str, str]]:
    """(title, figure, where it came from) for each headline."""
    ending = (
        _ENDINGS.get(summary.ended_by or "", "")
        if summary.finished
        else f" of {summary.settings['run']['rounds']}"
    )
    unused = f"; {counted(summary.unused_jobs, 'job')} refused, failed or lost" if summary.unused_jobs else ""
    overrun = f"; {format_grams(summary.overrun_g)} beyond reservations" if summary.overrun_g else ""
    idle = summary.rounds - summary.trained_rounds
    unused += f"; no training in {counted(idle, 'round')}" if idle else ""
    energy = f"{format_joules(summary.energy_j)} ({', '.join(summary.energy_kinds)})"
    abstained = sum(is_abstention(client.reason) for client in summary.clients)
    unjudged = f", {abstained} {NOT_JUDGED}" if abstained else ""
    return [
        (summary.metric[:1].upper() + summary.metric[1:], *_score(summary, rounds)),
        (
            "Carbon",
            carbon(summary, summary.budget_g),
            f"{energy}; intensity {' and '.join(summary.intensity_kinds)}{overrun}",
        ),
        (
            "Rounds",
            f"{summary.rounds}{ending}",
            f"{counted(len(summary.clients), 'client')}, {len(summary.excluded)} excluded{unjudged}{unused}",
        ),
        traffic(summary),
        *_saving(summary),
    ]
