"""Runs simulations one to a core, each in a folder named by its inputs, so that none is done twice."""

import json
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import as_completed
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel

from lowtide import files, process_pool, processes
from lowtide.comparison.fingerprint import fingerprint
from lowtide.engine import RoundRecord
from lowtide.errors import LowtideError
from lowtide.preparation import prepare
from lowtide.report.folder import ROUNDS
from lowtide.report.summary import Summary
from lowtide.settings import Settings
from lowtide.simulation import pools
from lowtide.simulation.observer import Observation, read_observations
from lowtide.simulation.simulator import drive
from lowtide.status import Status

SCORED_ROUNDS = 10
CURVE_POINTS = 20
_RESULT = "trial.json"


class Point(Observation):
    carbon_g: float


class Trial(BaseModel):
    format: int = 1
    summary: Summary
    curve: list[Point]

    @property
    def last(self) -> list[Point]:
        """The last ten rounds, whose mean is steadier than any one of them."""
        return [point for point in self.curve if point.round > self.summary.rounds - SCORED_ROUNDS]

    @property
    def score(self) -> float:
        return fmean(point.score for point in self.last)

    @property
    def worst_tenth(self) -> float:
        return fmean(point.worst_tenth for point in self.last)


class TrialFailed(LowtideError):
    def __init__(self, settings: Settings, error: LowtideError) -> None:
        super().__init__(str(error))
        self.settings = settings


class Quiet:
    """Keeps a task's own errors, which say why a trial failed."""

    def __init__(self) -> None:
        self.first_problem = ""

    def status(self, status: Status) -> None: ...

    def round(self, record: RoundRecord) -> None: ...

    def note(self, text: str) -> None: ...

    def problem(self, client: str, text: str) -> None:
        self.first_problem = self.first_problem or f" First, {client}: {text}"


def _simulate(settings: Settings, out: Path) -> Trial:
    setup, rounds, watcher = prepare(settings, out, made_up=True), settings.run.planned_rounds, Quiet()
    # Never more than ten apart, so a run that ends early still has a score in its last ten rounds.
    every = min(max(1, rounds // CURVE_POINTS), SCORED_ROUNDS)
    observe = {*range(1, rounds, every), *range(max(1, rounds - SCORED_ROUNDS + 1), rounds + 1)}
    try:
        with pools.in_process(setup) as pool:
            summary = drive(setup, pool, watcher, observe=observe)
    except LowtideError as error:
        raise LowtideError(f"{error}{watcher.first_problem}") from None
    grams = [json.loads(line)["carbon_g"] for line in (out / ROUNDS).read_text().splitlines()]
    curve = [Point(**seen.model_dump(), carbon_g=grams[seen.round - 1]) for seen in read_observations(out)]
    if not curve:
        raise LowtideError(
            "The clients hold no data out, so there is no score to compare. "
            "Have the task's data function give two data sets."
        )
    return Trial(summary=summary, curve=curve)


def _simulate_in_scratch(settings: Settings, _: Path) -> Trial:
    with tempfile.TemporaryDirectory() as scratch:
        return _simulate(settings, Path(scratch))


def _simulate_on_ray(settings: Settings, out: Path) -> Trial:
    from lowtide import ray_cluster

    trial: Trial = ray_cluster.call(_simulate_in_scratch, settings, out)
    return trial


def run_trials(
    arms: Mapping[str, Sequence[Settings]],
    root: Path,
    *,
    workers: int | None = None,
    ray: str | None = None,
    done: Callable[[Settings, Trial, int, int], None] = lambda *_: None,
) -> dict[str, list[Trial]]:
    """Each arm's trials. Calls `done` with each new one, and how many of how many that makes."""
    wanted = [settings for arm in arms.values() for settings in arm]
    folders = [root.absolute() / "trials" / fingerprint(settings, root) for settings in wanted]
    todo = {
        folder: one for folder, one in zip(folders, wanted, strict=True) if not (folder / _RESULT).exists()
    }
    if todo:
        if ray:
            from lowtide import ray_cluster
        with (
            ray_cluster.threads(ray, lambda cores: workers or cores)
            if ray
            else process_pool.pool(min(workers or processes.cores(), len(todo)))
        ) as pool:
            with processes.starting():
                simulate = _simulate_on_ray if ray else _simulate
                pending = {pool.submit(simulate, one, folder): folder for folder, one in todo.items()}
            for count, future in enumerate(as_completed(pending), 1):
                folder = pending[future]
                try:
                    trial = future.result()
                except LowtideError as error:
                    raise TrialFailed(todo[folder], error) from None
                folder.mkdir(parents=True, exist_ok=True)
                files.write_whole(folder / _RESULT, trial.model_dump_json().encode(), durable=False)
                done(todo[folder], trial, count, len(todo))
    trials = (Trial.model_validate_json((folder / _RESULT).read_bytes()) for folder in folders)
    return {label: [next(trials) for _ in arm] for label, arm in arms.items()}
