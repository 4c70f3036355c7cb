"""Copies each round's figures to TensorBoard or MLflow, from a thread, so that neither can hold a run up."""

import re
import textwrap
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import Protocol

from lowtide.engine import RoundRecord, Score, State
from lowtide.errors import LowtideError
from lowtide.ledger import Totals
from lowtide.settings import Settings

LAST_CALL_S = 30.0
_PACKAGES = {
    "tensorboard": ("tensorboardX", "tensorboardX"),
    "mlflow": ("mlflow", "mlflow-skinny sqlalchemy alembic"),
}

Point = tuple[int, dict[str, float]]  # a round, and its figures


class Sink(Protocol):
    def add(self, round_: int, figures: dict[str, float]) -> None:
        """It is given every round from the first, even in a resumed run."""

    def close(self) -> None: ...


def wanted(settings: Settings) -> list[str]:
    """Raises if one is not installed."""
    names = [name for name in _PACKAGES if getattr(settings.tracking, name)]
    for name in names:
        module, package = _PACKAGES[name]
        if not find_spec(module):
            raise LowtideError(f"tracking.{name} needs a library. Install it: pip install {package}")
    return names


def _scores(score: Score | None, prefix: str) -> dict[str, float]:
    return {f"{prefix}/{name}": value for name, value in score.metrics.items()} if score else {}


class Tracking:
    def __init__(self, settings: Settings, out: Path, run_id: str, note: Callable[[str], None]) -> None:
        self._queues: list[SimpleQueue[Point | None]] = []
        self._threads, self._note = [], note

        def copy(name: str, queue: SimpleQueue[Point | None]) -> None:
            try:
                sink: Sink = import_module(f"{__name__}.{name}").Sink(settings, out, run_id)
                with closing(sink):
                    for point in iter(queue.get, None):
                        sink.add(*point)
            except Exception as error:
                cause = re.sub(r"(?<=://)\S*@|(?<=password=)\S*", "", textwrap.shorten(str(error), 300))
                note(f"tracking.{name} has stopped, and the run goes on. {type(error).__name__}: {cause}")
                self._queues.remove(queue)

        for name in wanted(settings):
            self._queues.append(queue := SimpleQueue[Point | None]())
            self._threads.append(threading.Thread(target=copy, args=(name, queue), name=name, daemon=True))
            self._threads[-1].start()

    def rounds(self, records: Iterable[RoundRecord]) -> None:
        for record in records if self._queues else ():
            totals = record.model_dump(include=set(Totals.model_fields)) | {"clients": len(record.clients)}
            self._put((record.round, totals | _scores(record.score, "round")))

    def close(self, state: State) -> None:
        if state.phase == "done":
            self._put((state.round, {"final/rounds": state.round} | _scores(state.score, "final")))
        self._put(None)
        for thread in self._threads:
            thread.join(LAST_CALL_S)
            if thread.is_alive():
                self._note(
                    f"tracking.{thread.name} has not taken all the figures after {LAST_CALL_S:g} s. They are "
                    "safe in the run's folder. Once it answers, open the run again to send the rest."
                )

    def _put(self, point: Point | None) -> None:
        for queue in self._queues.copy():
            queue.put(point)
