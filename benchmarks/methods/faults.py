"""Accuracy when agents drop out or send bad updates, against the same run without those updates."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.methods.bench import CIFAR, SEEDS, Bench, Case, table
from lowtide import codec, process_pool, processes
from lowtide.comparison.fingerprint import fingerprint
from lowtide.comparison.trials import Quiet
from lowtide.messages import Report
from lowtide.preparation import prepare
from lowtide.settings import Settings
from lowtide.simulation import pools
from lowtide.simulation.simulator import drive
from lowtide.worker.outbox import Answer

HOSTILE = {"client-04", "client-14", "client-24"}


def _recoded(change: Callable[[np.ndarray], np.ndarray], answer: Answer) -> Answer:
    tensors = {name: change(values) for name, values in codec.decode(answer.payload).items()}
    return replace(answer, payload=codec.encode(tensors, exact=tensors))


FAULTS = {
    "withheld": lambda answer: Answer(Report(failed=True)),
    "NaN": partial(_recoded, lambda values: np.append(values[:-1], np.float32("nan"))),
    "misshapen": partial(_recoded, lambda values: values[:1]),
    "1,000 times too large": partial(_recoded, lambda values: 1000 * values),
    "reversed, and 10 times too large": partial(_recoded, lambda values: -10 * values),
}


class _Spoiling(Executor):
    def __init__(self, pool: Executor, fault: str) -> None:
        self._pool, self._spoil = pool, FAULTS[fault]
        self.map = pool.map

    def submit(self, work: Callable, job: object, *arguments: object) -> Future:
        def spoilt() -> Answer:
            answer = work(job, *arguments)
            return self._spoil(answer) if job.kind == "train" and job.client in HOSTILE else answer

        return self._pool.submit(spoilt)


def _accuracy(out: Path, settings: Settings, fault: str) -> float:
    """A finished run is resumed, which takes no time."""
    folder = out / "faults" / f"{fingerprint(settings, out)}-{list(FAULTS).index(fault)}"
    setup = prepare(settings, folder, made_up=True)
    with closing(setup.source), pools.in_process(setup) as pool:
        return drive(setup, _Spoiling(pool, fault), Quiet()).accuracy


def _row(label: str, scores: list[float], baseline: list[float]) -> list[str]:
    differences = 100 * (np.array(scores) - baseline)
    error = differences.std(ddof=1) / len(scores) ** 0.5
    return [label, f"{100 * np.mean(scores):.1f}", f"{differences.mean():+.1f} ± {error:.1f}"]


def faults(bench: Bench) -> None:
    def runs(*overrides: str) -> list[Settings]:
        return [bench.settings(Case(CIFAR, 0.3, seed), "lowtide", *overrides) for seed in SEEDS[:3]]

    arms = {
        "7 a round, and none drops": runs("run.clients_per_round=7"),
        "10 a round, and 30% drop": runs("fleet.dropout=0.3"),
        "10 a round, and none drops": runs(),
    }
    scores = {label: [trial.score for trial in trials] for label, trials in bench.run(arms).items()}
    header = ["Accuracy, %", "Difference"]
    table(
        ["Clients", *header], (_row(label, own, next(iter(scores.values()))) for label, own in scores.items())
    )
    with process_pool.pool(processes.cores()) as pool:
        futures = {
            fault: [pool.submit(_accuracy, bench.out, run, fault) for run in runs()] for fault in FAULTS
        }
        scores = {fault: [future.result() for future in own] for fault, own in futures.items()}
    table(
        ["3 of 30 clients' updates are", *header],
        (_row(fault, own, scores["withheld"]) for fault, own in scores.items()),
    )
