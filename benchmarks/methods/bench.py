"""What the suites share: the data, the seeds and start dates, and cached trials."""

import argparse
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from lowtide import runfile
from lowtide.comparison.arms import NAMED
from lowtide.comparison.trials import Point, Trial, run_trials
from lowtide.settings import Settings
from lowtide.tasks.images.arrays import read_idx

ROOT = Path(__file__).parents[2]
CIFAR, FASHION = "CIFAR-10", "Fashion-MNIST"
# The methods were tuned on seeds from 100 up, starting on 3 February, 12 May, 18 August and 3 November.
STARTS = ["2021-01-20", "2021-03-17", "2021-06-09", "2021-09-22", "2021-12-01"]
SEEDS = range(1, 6)
# Loses next to nothing, for the suites that are about something other than compression.
MILD = "compression={method='fixed', downlink=false}"


@dataclass(frozen=True)
class Case:
    data: str
    alpha: float
    seed: int


@dataclass(frozen=True)
class Bench:
    shared: Path
    fashion_idx: Path
    out: Path

    def settings(self, case: Case, arm: str, *overrides: str) -> Settings:
        data = self.shared / "cifar10-subset.npz" if case.data == CIFAR else self._fashion()
        common = [
            f"task.data={data}",
            f"carbon.source={self.shared / 'us-grid-2021.csv.gz'}",
            f"fleet.alpha={case.alpha}",
            f"run.seed={case.seed}",
            f"run.start={STARTS[(case.seed - 1) % len(STARTS)]}T00:00Z",
        ]
        return runfile.load(Path(__file__).with_name("base.toml"), [*common, *NAMED[arm], *overrides])

    def run(self, arms: Mapping[str, Sequence[Settings]]) -> dict[str, list[Trial]]:
        def done(_: Settings, trial: Trial, count: int, total: int) -> None:
            print(f"{count}/{total} {trial.summary.methods} {trial.score:.1%}", file=sys.stderr, flush=True)

        return run_trials(arms, self.out, done=done)

    def unconstrained(self, cases: Sequence[Case]) -> list[Trial]:
        return self.run({"oort": [self.settings(case, "oort") for case in cases]})["oort"]

    def _fashion(self) -> Path:
        """As many images as the CIFAR-10 subset has: the first 1,200 and 300 of each class."""
        path = self.out / "fashion-mnist.npz"
        if not path.exists():
            arrays = {}
            for part, count, (x, y) in zip(
                ("train", "test"), (1200, 300), read_idx(self.fashion_idx), strict=True
            ):
                rows = np.sort(np.concatenate([np.flatnonzero(y == label)[:count] for label in range(10)]))
                arrays |= {f"x_{part}": x[rows], f"y_{part}": y[rows]}
            self.out.mkdir(parents=True, exist_ok=True)
            np.savez(path, **arrays)
        return path


def add_options(parser: argparse.ArgumentParser) -> tuple[Bench, argparse.Namespace]:
    """Add the options for data and trials, and parse the command line."""
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="the full data sets")
    parser.add_argument(
        "--fashion", type=Path, default="/usr/share/datasets/fashion-mnist", help="its IDX files"
    )
    parser.add_argument("--out", type=Path, default=ROOT / "runs/benchmarks", help="where trials are kept")
    options = parser.parse_args()
    return Bench(options.data.absolute(), options.fashion, options.out.absolute()), options


def budget(share: float, baseline: Trial) -> str:
    return f"carbon.budget={share * baseline.summary.carbon_g:.9f} g"


def first_reaching(curve: Sequence[Point], score: float, key: str) -> float | None:
    """The `key` at which a curve first reaches `score`, on a straight line between its points."""
    for before, after in pairwise([curve[0], *curve]):
        if after.score >= score:
            share = (score - before.score) / (after.score - before.score) if after is not before else 0.0
            return float(getattr(before, key) + share * (getattr(after, key) - getattr(before, key)))
    return None


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
