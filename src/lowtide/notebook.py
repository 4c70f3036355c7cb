"""`lowtide.simulate`: a simulation from Python, which leaves the calling process as it found it."""

import os
import sys
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from lowtide import files, processes, runfile, simulation
from lowtide.engine import RoundRecord
from lowtide.errors import LowtideError
from lowtide.preparation import Setup, prepare
from lowtide.report import wording
from lowtide.restoring import restoring
from lowtide.results import Results
from lowtide.settings import Settings
from lowtide.simulation import pools
from lowtide.simulation.simulator import drive
from lowtide.status import Problems, Status
from lowtide.store import Store


class _Lines:
    """Prints about ten of the rounds, and each different problem."""

    def __init__(self, *, quiet: bool) -> None:
        self._quiet, self._problems = quiet, Problems()

    def status(self, status: Status) -> None:
        self._status = status

    def round(self, record: RoundRecord) -> None:
        rounds, metric = self._status.rounds, self._status.metric or "score"
        if record.round % max(1, rounds // 10) == 0:
            score, carbon = (
                wording.score_value(metric, record.score),
                wording.carbon(record, self._status.budget_g),
            )
            self.note(f"round {record.round}/{rounds}  {metric} {score}  CO2 {carbon}")

    def note(self, text: str) -> None:
        if not self._quiet:
            print(text)

    def problem(self, client: str, text: str) -> None:
        if self._problems.is_news(client, text):
            print(f"{client}: {text}", file=sys.stderr)


def _settings(source: object, sections: Mapping[str, Mapping[str, Any]]) -> Settings:
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    document = (
        runfile.document_of(runfile.read(path), path) if path else {"task": {"entry": "the given object"}}
    )
    for name, table in sections.items():
        if not isinstance(table, Mapping):
            raise LowtideError(
                f'Give simulate() whole sections, such as run={{"rounds": 20}}. {name} is not one.'
            )
        document[name] = {**document.get(name, {}), **table}
    settings = runfile.validated(document, str(path or "simulate()"))
    return settings.at(path.parent) if path else settings.at(Path(), source)


def _run(setup: Setup, watcher: _Lines, workers: int | None) -> None:
    import torch

    # Only a fork can take a notebook's lambdas along, and CUDA does not survive one.
    if workers != 1 and sys.platform == "linux" and not torch.cuda.device_count():
        simulation.simulate(setup, watcher, workers=workers)
    else:
        with pools.in_process(setup) as pool:
            drive(setup, pool, watcher)


def simulate(
    source: object,
    /,
    *,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    quiet: bool = False,
    **sections: Mapping[str, Any],
) -> Results:
    """Simulate a Task, a Flower client or a run file. Each keyword is a section of a run file.

    For example: simulate(task, run={"rounds": 20}, carbon={"budget": "40%"}, fleet={"clients": 8})
    """
    processes.require_torch()
    settings = _settings(source, sections)
    setup = prepare(settings, Path(out or files.unused("runs/simulate")), made_up=True)
    if settings.given_task is not None and Store.exists(setup.state_folder):
        raise LowtideError(
            f"{out} already holds a run, perhaps of another task. Give another `out`, or none."
        )
    with closing(setup.source), restoring():
        _run(setup, _Lines(quiet=quiet), workers)
    return Results(setup.out, settings)
