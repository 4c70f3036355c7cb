"""Notices a job that keeps killing its agent, as one does when the system has no memory for it."""

import os
from collections.abc import Callable
from pathlib import Path

from lowtide.messages import Report
from lowtide.worker.outbox import Answer

MOST_DEATHS = 3
_MARK_BYTES = 256


def attempt(folder: Path, job_key: str, work: Callable[[], Answer]) -> Answer:
    """A mark is on disk for as long as `work` runs, so only a death leaves it behind."""
    file, mark = os.open(folder / "attempts", os.O_RDWR | os.O_CREAT, 0o600), job_key.encode()
    try:
        if (deaths := os.pread(file, _MARK_BYTES, 0).split().count(mark)) >= MOST_DEATHS:
            error = f"The agent died {deaths} times in this job, perhaps for lack of memory, and gives it up."
            return Answer(Report(failed=True), error=error)
        os.pwrite(file, b" ".join([mark] * (deaths + 1)).ljust(_MARK_BYTES), 0)
        return work()
    finally:
        try:
            os.pwrite(file, b" " * _MARK_BYTES, 0)
        finally:
            os.close(file)
