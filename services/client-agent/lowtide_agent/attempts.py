"""Notices a job that keeps killing its agent, as one does when the system has no memory for it."""

from collections.abc import Callable
from pathlib import Path

from lowtide.messages import Report
from lowtide.worker.outbox import Answer

MOST_DEATHS = 3


def attempt(folder: Path, job_key: str, work: Callable[[], Answer]) -> Answer:
    """A mark is left on disk for as long as `work` runs, so only a death leaves it behind."""
    path = folder / "attempts"
    marks = path.read_bytes().split().count(job_key.encode()) if path.exists() else 0
    try:
        if marks >= MOST_DEATHS:
            error = (
                f"The agent died {marks} times in this job, perhaps for lack of memory, so it is given up."
            )
            return Answer(Report(failed=True), error=error)
        path.write_text(f"{job_key}\n" * (marks + 1))
        return work()
    finally:
        path.unlink(missing_ok=True)
