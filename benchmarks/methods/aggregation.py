"""`memory` against `fedavg` and `fedsag`, when clients take even turns and when a few do most of the work."""

from collections.abc import Callable
from statistics import fmean

from benchmarks.methods.bench import CIFAR, ROOT, SEEDS, Bench, Case, table
from lowtide import runfile
from lowtide.comparison.results import Comparison
from lowtide.settings import Settings

PARTICIPATION = {
    "even: 10 at random": ["selection.policy=random"],
    "uneven: the greenest 6": ["selection.policy=greenest", "run.clients_per_round=6"],
}


def aggregators(bench: Bench) -> None:
    cases, rows = [Case(CIFAR, 0.3, SEEDS[0])], []
    for label, changes in PARTICIPATION.items():
        arms = {
            method: [
                bench.settings(case, "random", *changes, f"aggregation.method={method}") for case in cases
            ]
            for method in ("memory", "fedavg", "fedsag")
        }
        rows += [[label, *line[:4]] for line in Comparison.of(bench.run(arms)).table()[1:]]
    table(["Participation", "Aggregation", "Accuracy, %", "Difference", "Worst tenth"], rows)


def short(bench: Bench) -> None:
    """The last model's score, since a mean of ten rounds would be most of such a run."""

    def regression(seed: int, *changes: str) -> Settings:
        return runfile.load(ROOT / "examples/regression/run.toml", [f"run.seed={seed}", *changes])

    def cifar(seed: int, *changes: str) -> Settings:
        return bench.settings(Case(CIFAR, 0.3, seed), "lowtide", "carbon.budget=60%", *changes)

    def score(task: Callable[..., Settings], *changes: str) -> str:
        summaries = [trial.summary for trial in bench.run({"": [task(s, *changes) for s in SEEDS]})[""]]
        return f"{fmean(one.score.metrics[one.metric] for one in summaries if one.score):.3f}"

    lengths = 5, 10, 15, 20
    table(
        ["Task", "Aggregation", *(f"{rounds} rounds" for rounds in lengths)],
        (
            [
                label,
                method,
                *(score(task, f"aggregation.method={method}", f"run.rounds={n}") for n in lengths),
            ]
            for label, task in {"Regression: error, kW": regression, "CIFAR-10: accuracy": cifar}.items()
            for method in ("memory", "fedavg")
        ),
    )
