"""Scores the model on the whole fleet at chosen rounds. It is a measurement, so nothing is charged."""

from collections.abc import Collection
from concurrent.futures import Executor
from itertools import repeat
from pathlib import Path

import numpy as np
from pydantic import BaseModel, TypeAdapter

from lowtide import files
from lowtide.engine.state import pool as pooled
from lowtide.run import Run
from lowtide.simulation import pools

OBSERVED = "observed.json"


class Observation(BaseModel):
    round: int
    score: float  # the task's metric, over all held-out samples
    worst_tenth: float  # its mean over the tenth of clients that fare worst


_OBSERVATIONS = TypeAdapter(list[Observation])


def read_observations(out: Path) -> list[Observation]:
    path = out / OBSERVED
    return _OBSERVATIONS.validate_json(path.read_bytes()) if path.exists() else []


class Observer:
    def __init__(self, out: Path, rounds: Collection[int]) -> None:
        self._path = out / OBSERVED
        self._seen = read_observations(out)
        self._wanted = set(rounds) - {seen.round for seen in self._seen}

    def look(self, run: Run, pool: Executor) -> None:
        """Call between steps. Of the rounds since the last call, only the first can have moved the model."""
        state = run.engine.state
        due = sorted(round_ for round_ in self._wanted if round_ <= state.round)
        if not due or not state.task:
            return
        self._wanted -= set(due)
        clients = [client for client in run.engine.named(run.engine.clients) if client.heldout_samples]
        jobs = [run.engine.pricing.quote(client, "evaluate").job for client in clients]
        reports = list(pool.map(pools.score, jobs, repeat(run.downloads.snapshot)))
        metric, overall = state.task.metric, pooled(reports, state.task.metric)
        if overall:
            scores = (score.metrics[metric] for r in reports if (score := pooled([r], metric)))
            each = sorted(scores, reverse=not state.task.higher_is_better)
            worst = float(np.mean(each[: max(1, round(len(each) / 10))]))
            self._seen += [
                Observation(round=r, score=overall.metrics[metric], worst_tenth=worst) for r in due
            ]
            files.write_whole(self._path, _OBSERVATIONS.dump_json(self._seen), durable=False)
