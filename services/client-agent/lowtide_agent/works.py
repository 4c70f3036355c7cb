"""What an agent needs of a worker."""

from collections.abc import Callable
from typing import Protocol

from lowtide.messages import Hello, Job
from lowtide.weights.model import Model
from lowtide.worker.outbox import Answer, Reader


class Works(Protocol):
    hello: Hello

    def model(self) -> Model: ...

    def run(
        self,
        job: Job,
        snapshot: Reader,
        residual: Reader,
        downloaded_bytes: int,
        may_go_on: Callable[[], bool],
    ) -> Answer:
        """`may_go_on` is asked after each batch that it trains on, or scores in an evaluation."""
