"""Bytes against accuracy on the small ResNet, and how well `estimate` foresaw those runs."""

from collections.abc import Sequence

from benchmarks.methods.bench import CIFAR, SEEDS, Bench, Case, table
from lowtide.comparison.results import Comparison
from lowtide.comparison.trials import Trial
from lowtide.estimate import estimate
from lowtide.settings import Settings

GRID = [(0.5, 32), (0.5, 4), (0.95, 32), (0.95, 4)]
_SNAPSHOT_BYTES = 314_928  # of the small ResNet
_ESTIMATED = ("bytes_up", "bytes_down", "energy_j", "carbon_g")


def resnet(bench: Bench, compression: str, seed: int, *overrides: str) -> Settings:
    case = Case(CIFAR, 0.3, seed)
    return bench.settings(
        case, "lowtide", "task.model=small-resnet", f"compression={{{compression}}}", *overrides
    )


def paired(bench: Bench) -> dict[str, list[Trial]]:
    return bench.run(
        {m: [resnet(bench, f"method='{m}'", seed) for seed in SEEDS[:3]] for m in ("off", "auto")}
    )


def _ratios(trials: Sequence[Trial]) -> list[str]:
    up, down, dense_up, dense_down = (
        sum(getattr(trial.summary, key) for trial in trials)
        for key in ("bytes_up", "bytes_down", "dense_bytes_up", "dense_bytes_down")
    )
    dense = dense_up + dense_down
    snapshots = sum(len(trial.summary.clients) * _SNAPSHOT_BYTES for trial in trials)
    ratios = dense_up / up, dense_down / down, dense / (up + down), dense / (up + down + snapshots)
    return [f"{ratio:.1f}×" for ratio in ratios]


def _table(trials: dict[str, list[Trial]]) -> None:
    rows = [[*line[:3], *_ratios(trials[line[0]])] for line in Comparison.of(trials).table()[1:]]
    table(["Compression", "Accuracy, %", "Difference", "Up", "Down", "Both", "Both, with snapshots"], rows)


def compression(bench: Bench) -> None:
    trials = paired(bench)
    _table(trials)
    print("Seeds:", {name: [f"{trial.score:.1%}" for trial in arm] for name, arm in trials.items()}, "\n")


def grid(bench: Bench) -> None:
    arms = {"off": "method='off'", "auto": "method='auto'"}
    arms |= {f"fixed, γ = {g}, k = {k}": f"method='fixed', sparsity={g}, clusters={k}" for g, k in GRID}
    _table(bench.run({label: [resnet(bench, keys, SEEDS[0])] for label, keys in arms.items()}))


def estimates(bench: Bench) -> None:
    cnn = bench.settings(Case(CIFAR, 0.3, SEEDS[0]), "lowtide", "carbon.budget=20%", "fleet.links_mbit_s=[2]")
    runs = {
        "ResNet, `auto`": resnet(bench, "method='auto'", SEEDS[0]),
        "ResNet, `off`": resnet(bench, "method='off'", SEEDS[0]),
        "ResNet, `fixed`": resnet(bench, "method='fixed', sparsity=0.5, clusters=32", SEEDS[0]),
        "CNN, 20% budget, 2 Mbit/s": cnn,
    }
    rows = []
    for label, (trial,) in bench.run({label: [settings] for label, settings in runs.items()}).items():
        predicted = estimate(runs[label])
        rows.append(
            [label, *(f"{getattr(predicted, k) / getattr(trial.summary, k) - 1:+.1%}" for k in _ESTIMATED)]
        )
    table(["Run", "Bytes up", "Bytes down", "Energy", "Grams"], rows)
