"""Stands in for any client of a made-up fleet. It holds no state of theirs, so any one can take any job."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from lowtide.fleet import Member
from lowtide.flower import FlowerTask
from lowtide.messages import Hello, Job
from lowtide.settings import Settings
from lowtide.weights.model import Model
from lowtide.worker.outbox import Answer, Reader

if TYPE_CHECKING:
    from lowtide.worker.base import BaseWorker
    from lowtide.worker.workshop import Workshop


class StandIn:
    def __init__(self, settings: Settings, members: list[Member]) -> None:
        self._settings = settings
        self._members = {member.site.name: member for member in members}
        self._workers: dict[str, BaseWorker] = {}
        self._first_digest = ""

    def hello(self, name: str) -> Hello:
        """Ask before any job, while the module is as an agent would have built it."""
        self._first_digest = self._first_digest or self.model(name).digest()
        return self._worker(name).hello.model_copy(
            update=dict.fromkeys(("held_digest", "first_digest"), self._first_digest)
        )

    def keeps_state(self) -> bool:
        """A Flower client may remember its earlier rounds, so then all must be in one process."""
        return isinstance(self._workshop.task, FlowerTask)

    def model(self, name: str) -> Model:
        return self._worker(name).model()

    def run(self, job: Job, snapshot: Reader, residual: Reader) -> Answer:
        return self._worker(job.client).run(job, snapshot, residual)

    @cached_property
    def _workshop(self) -> Workshop:
        from lowtide.processes import use_one_thread
        from lowtide.worker.workshop import Workshop

        use_one_thread()
        return Workshop(self._settings, self._settings.fleet.device)

    def _worker(self, name: str) -> BaseWorker:
        if name not in self._workers:
            self._workers[name] = self._workshop.worker(self._members[name])
        return self._workers[name]
