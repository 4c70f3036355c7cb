"""When to stop waiting for a job. A slow device is no straggler, so each is held to its own past pace."""

import time
from dataclasses import dataclass

from lowtide.messages import Job
from lowtide.settings import RunSection

SLOWDOWN = 4


@dataclass(frozen=True)
class _Timed:
    job: Job
    time_s: float


def _growth(job: Job, earlier: Job) -> float:
    moved, moved_before = (one.download_bytes + one.most_upload_bytes for one in (job, earlier))
    return max(1.0, job.steps / max(earlier.steps, 1), moved / max(moved_before, 1))


class Deadlines:
    def __init__(self, settings: RunSection) -> None:
        self._settings = settings
        self._sent: dict[str, _Timed] = {}  # each client's unanswered job, and when it went
        self._took: dict[str, _Timed] = {}  # its last training job, and how long that took
        self._step: set[int] = set()
        self._answers = 0

    def begin(self, jobs: list[Job]) -> None:
        self._step, self._answers = {job.id for job in jobs}, 0
        self._sent |= {job.client: _Timed(job, time.monotonic()) for job in jobs}

    def answered(self, name: str, job_id: int, *, usable: bool) -> None:
        """Even too late, since that is how a device shows that it has become slower."""
        if (sent := self._sent.get(name)) and sent.job.id == job_id:
            del self._sent[name]
            self._answers += usable and job_id in self._step
            if sent.job.kind == "train":
                self._took[name] = _Timed(sent.job, time.monotonic() - sent.time_s)

    def missed(self, job: Job, sleep_s: float) -> str | None:
        """Why the job's time is up, if it is."""
        settings, sent, took = self._settings, self._sent.get(job.client), self._took.get(job.client)
        waited_s = time.monotonic() - sent.time_s if sent else 0.0
        if waited_s > settings.job_timeout:
            return "no answer within run.job_timeout"
        if took and self._answers >= max(settings.quorum, len(self._step) / 2):
            patience_s = max(settings.straggler_timeout, SLOWDOWN * took.time_s * _growth(job, took.job))
            if waited_s > patience_s + sleep_s:
                return "it was far slower than before, and most others had answered"
        return None
