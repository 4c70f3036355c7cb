"""A client's finished jobs on disk: the answer to send, and the error-feedback residual that goes with it.

Each job names the client's last committed one. Its residual is the one to build on, and the new one goes
in the other of two slots. So a job that is lost, refused or sent twice never disturbs error feedback.
"""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from lowtide import files
from lowtide.messages import Job, Report
from lowtide.tensors import Array, digest, from_safetensors, to_safetensors

# Jobs that come quicker than this are not worth the wear and the wait of a sync each.
SYNC_INTERVAL_S = 5.0
# A model or a residual up to this size also stays in memory between jobs.
HELD_BYTES = 8 << 20
_SUFFIX = "v1"

# Gives bytes as a writable array. A model's worth of them is read only for as long as it is needed.
Reader = Callable[[], Array]


def nothing() -> Array:
    return np.empty(0, np.uint8)


@dataclass(frozen=True)
class Answer:
    report: Report
    payload: bytes = b""
    error: str = ""  # why the job failed: for this machine's operator, and never sent
    residual: Array = field(default_factory=nothing, compare=False)


class Outbox:
    def __init__(self, root: Path, run_id: str, client: str, *, durable: bool) -> None:
        # Hashed, because neither name is ours to trust in a path.
        self.folder = root / digest(f"{run_id}/{client}".encode())[:24]
        self._next_sync_s = -math.inf if durable else math.inf
        self._held: dict[int, Array] = {}  # the last job's residual, until the next job changes it

    def answer(self, job: Job, work: Callable[[Reader], Answer]) -> Answer:
        """The answer already kept for this job, or else what `work` makes of it, given the residual."""
        kept = {int(path.name.partition(".")[0]): path for path in self.folder.glob(f"*.{_SUFFIX}")}
        if job.id in kept:
            with suppress(ValueError):  # A power cut has spoilt it.
                saved = from_safetensors(kept[job.id].read_bytes())
                return Answer(
                    Report.model_validate_json(saved["report"].tobytes()), saved["payload"].tobytes()
                )
        committed = kept.pop(job.committed_job, None)
        slot = committed.name.split(".")[1] if committed else "none"
        answer = work(nothing if slot == "none" else partial(self._residual, job.committed_job, slot))
        # Sent again, a failed job deserves another try. A first model is quicker to build than to keep.
        if not answer.report.failed and job.kind != "snapshot":
            for path in kept.values():
                path.unlink()
            self._keep(job, answer, slot="b" if slot == "a" else "a")
        return Answer(answer.report, answer.payload, answer.error)

    def _keep(self, job: Job, answer: Answer, slot: str) -> None:
        if durable := time.monotonic() >= self._next_sync_s:
            self._next_sync_s = time.monotonic() + SYNC_INTERVAL_S
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        if answer.residual.size:
            files.overwrite(self._residual_path(slot), [answer.residual], durable=durable)
            self._held = {job.id: answer.residual} if answer.residual.size <= HELD_BYTES else {}
        parts = {"report": answer.report.model_dump_json().encode(), "payload": answer.payload}
        saved = to_safetensors({name: np.frombuffer(part, np.uint8) for name, part in parts.items()})
        name = f"{job.id}.{slot if answer.residual.size else 'none'}.{_SUFFIX}"
        files.write_whole(self.folder / name, saved, durable=durable)

    def _residual(self, job_id: int, slot: str) -> Array:
        return self._held.pop(job_id) if job_id in self._held else files.read_array(self._residual_path(slot))

    def _residual_path(self, slot: str) -> Path:
        return self.folder / f"residual-{slot}"
