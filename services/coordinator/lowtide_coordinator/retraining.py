"""Runs of one name: when the next is due, what it starts from, and which is promoted."""

import math
import time
from pathlib import Path

from lowtide.report import folder, wording
from lowtide.status import Status
from lowtide_coordinator.catalogue import Catalogue, RunRecord


def _score(record: RunRecord) -> float | None:
    """Higher is better."""
    now = record.progress
    if not (record.state == "finished" and now and now.score and now.metric):
        return None
    return now.score.metrics[now.metric] * (1 if now.higher_is_better else -1)


def promoted(catalogue: Catalogue, name: str) -> RunRecord | None:
    """Until one has been, it is the finished run of that name that scored best."""
    finished = [record for record in catalogue.all() if record.name == name and record.state == "finished"]
    if chosen := [record for record in finished if record.promoted]:
        return max(chosen, key=lambda record: record.place)
    metrics = [record.progress and record.progress.metric for record in finished]
    alike = [record for record, metric in zip(finished, metrics, strict=True) if metric == metrics[-1]]
    return max(reversed(alike), key=lambda r: -math.inf if (s := _score(r)) is None else s, default=None)


def begin(catalogue: Catalogue, run: int) -> Path | None:
    """Schedule its successor, and give the model that it starts from. Doing so again changes nothing."""
    record = catalogue.get(run)
    submission = record.submission
    assert submission is not None
    if (every_s := submission.every_s) and all(other.follows != run for other in catalogue.all()):
        last_s = record.due_s or record.submitted_s
        due_s = last_s + every_s * (1 + max(0, (time.time() - last_s) // every_s))
        catalogue.add(submission, state="scheduled", due_s=due_s, follows=run)
    if record.started_from is None:
        incumbent = promoted(catalogue, record.name) if submission.contends else None
        if incumbent:
            catalogue.change(incumbent.id, promoted=True)
        named = submission.start_from if isinstance(submission.start_from, int) else 0
        record = catalogue.change(run, started_from=incumbent.id if incumbent else named)
    return (
        catalogue.folder_of(catalogue.get(record.started_from)) / folder.MODEL
        if record.started_from
        else None
    )


def wins(catalogue: Catalogue, run: int, status: Status) -> bool:
    """Whether a finishing run has beaten the model that is still the promoted one, or has no rival."""
    record = catalogue.get(run)
    if not (record.submission and record.submission.contends):
        return False
    if not (incumbent := promoted(catalogue, record.name)):
        return True
    return incumbent.id == record.started_from and bool(status.contest and status.contest.better)


def explained(record: RunRecord) -> str | None:
    """Its error, in the operator's terms if it is about a first model that they did not name."""
    if record.error and record.started_from and "run.initial_model" in record.error:
        advice = "If the model has changed, submit it under another --name."
        return f"{record.error.replace('run.initial_model', f'run {record.started_from}')} {advice}"
    return record.error


def outcome(record: RunRecord) -> str | None:
    now = record.progress
    if not (record.state == "finished" and now and record.submission and record.submission.contends):
        return None
    word = "Promoted" if record.promoted else "Not promoted"
    if not record.started_from:
        return f"{word}: there was no model to beat when it began."
    if not (now.contest and now.metric):
        return f"{word}: no client scored both it and run {record.started_from}'s model on the same data."
    return f"{word}: from run {record.started_from}, {wording.verdict(now.metric, now.contest)}."
