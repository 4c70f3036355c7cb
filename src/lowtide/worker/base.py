"""What every worker does around a job: seeds it, contains its faults, and accounts for its energy."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import torch

from lowtide.errors import LowtideError, blame
from lowtide.messages import Hello, Job, Report
from lowtide.tensors import Array
from lowtide.weights.model import Model
from lowtide.worker.outbox import Answer, Reader
from lowtide.worker.trainer import seed_everything


class BaseWorker(ABC):
    hello: Hello
    device: torch.device

    @abstractmethod
    def model(self) -> Model:
        """A copy of the tensors that the task starts from."""

    @abstractmethod
    def _work(
        self, job: Job, snapshot: Reader, residual: Reader, may_go_on: Callable[[], bool]
    ) -> tuple[Report, bytes, Array]:
        """The report, the payload and the new residual."""

    def run(
        self,
        job: Job,
        snapshot: Reader,
        residual: Reader,
        downloaded_bytes: int = 0,
        may_go_on: Callable[[], bool] = lambda: True,
    ) -> Answer:
        """Do `job` from `snapshot`, asking `may_go_on` after each batch. If the task raises, it fails."""
        client = self.hello.client
        seed_everything(job.seed, self.device)
        # The download that was planned counts even if it was made before a restart.
        moved_bytes = max(job.download_bytes, downloaded_bytes)
        try:
            with blame("The task"):
                report, payload, left_out = self._work(job, snapshot, residual, may_go_on)
        except LowtideError as error:
            # How far it got is unknown, so it pays for its whole allowance.
            energy_j = client.profile.energy_j(client.most_flops(job), moved_bytes)
            return Answer(
                Report(failed=True, energy_j=energy_j, downloaded_bytes=moved_bytes), error=str(error)
            )
        energy_j = client.profile.energy_j(client.done_flops(job, report), moved_bytes + len(payload))
        used = {"energy_j": energy_j, "downloaded_bytes": moved_bytes}
        return Answer(report.model_copy(update=used), payload, residual=left_out)
