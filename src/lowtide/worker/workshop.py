"""From a run's settings to its clients' workers, whichever kind of task they name."""

import os

import torch

from lowtide import allocator
from lowtide.fleet import Member
from lowtide.flower import FlowerTask
from lowtide.settings import Settings
from lowtide.task import Task, load_task
from lowtide.worker.base import BaseWorker
from lowtide.worker.flower import FlowerWorker
from lowtide.worker.trainer import Trainer, device_named
from lowtide.worker.worker import Worker


class Workshop:
    """The process moves to the run file's folder, where the task's paths start."""

    def __init__(self, settings: Settings, device: str) -> None:
        os.chdir(settings.base)
        allocator.keep_freed_memory()
        self.task, self.device = load_task(settings), device_named(device)
        self.trainer = (
            Trainer(self.task, seed=settings.run.seed, device=device) if isinstance(self.task, Task) else None
        )

    def worker(self, member: Member) -> BaseWorker:
        if isinstance(self.task, FlowerTask):
            return FlowerWorker(self.task, self.device, member)
        assert self.trainer is not None
        return Worker(self.trainer, member)

    @property
    def gpu_uuid(self) -> str | None:
        """As NVML spells it."""
        if self.device.type != "cuda":
            return None
        return f"GPU-{getattr(torch.cuda.get_device_properties(self.device), 'uuid', '')}"
