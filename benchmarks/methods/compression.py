"""Bytes against accuracy, and how well `estimate` foresaw those runs."""

from collections.abc import Sequence

from benchmarks.methods.bench import CIFAR, SEEDS, Bench, Case, table
from lowtide.comparison.results import Comparison
from lowtide.comparison.trials import Trial
from lowtide.estimate import estimate
from lowtide.settings import Settings

GRID = [(0.5, 32), (0.5, 4), (0.95, 32), (0.95, 4)]
_ESTIMATED = ("bytes_up", "bytes_down", "energy_j", "carbon_g")


def resnet(bench: Bench, compression: str, seed: int, *overrides: str) -> Settings:
    case = Case(CIFAR, 0.3, seed)
    return bench.settings(
        case, "lowtide", "task.model=small-resnet", f"compression={{{compression}}}", *overrides
    )


def _cnn(bench: Bench, *overrides: str) -> Settings:
    return bench.settings(Case(CIFAR, 0.3, SEEDS[0]), "lowtide", *overrides)


def paired(bench: Bench) -> dict[str, list[Trial]]:
    return bench.run(
        {m: [resnet(bench, f"method='{m}'", seed) for seed in SEEDS[:3]] for m in ("off", "auto")}
    )


def _ratios(trials: Sequence[Trial], snapshot_bytes: int) -> list[str]:
    up, down, dense_up, dense_down = (
        sum(getattr(trial.summary, key) for trial in trials)
        for key in ("bytes_up", "bytes_down", "dense_bytes_up", "dense_bytes_down")
    )
    dense = dense_up + dense_down
    snapshots = sum(len(trial.summary.clients) * snapshot_bytes for trial in trials)
    ratios = dense_up / up, dense_down / down, dense / (up + down), dense / (up + down + snapshots)
    return [f"{ratio:.1f}×" for ratio in ratios]


def _table(trials: dict[str, list[Trial]], snapshot_bytes: int) -> None:
    rows = [
        [*line[:3], *_ratios(trials[line[0]], snapshot_bytes)] for line in Comparison.of(trials).table()[1:]
    ]
    table(["Compression", "Accuracy, %", "Difference", "Up", "Down", "Both", "Both, with snapshots"], rows)


def compression(bench: Bench) -> None:
    trials = paired(bench)
    _table(trials, snapshot_bytes=314_928)
    print("Seeds:", {name: [f"{trial.score:.1%}" for trial in arm] for name, arm in trials.items()}, "\n")


def grid(bench: Bench) -> None:
    arms = {"off": "method='off'", "auto": "method='auto'"}
    arms |= {f"fixed, γ = {g}, k = {k}": f"method='fixed', sparsity={g}, clusters={k}" for g, k in GRID}
    _table(
        bench.run({label: [_cnn(bench, f"compression={{{keys}}}")] for label, keys in arms.items()}), 155_560
    )


def estimates(bench: Bench) -> None:
    runs = {
        "ResNet, `auto`": resnet(bench, "method='auto'", SEEDS[0]),
        "ResNet, `off`": resnet(bench, "method='off'", SEEDS[0]),
        "CNN, `fixed`": _cnn(bench, "compression={method='fixed', sparsity=0.5, clusters=32}"),
        "CNN, `auto`, 20% budget, 2 Mbit/s": _cnn(bench, "carbon.budget=20%", "fleet.links_mbit_s=[2]"),
    }
    rows = []
    for label, (trial,) in bench.run({label: [settings] for label, settings in runs.items()}).items():
        predicted = estimate(runs[label])
        rows.append(
            [label, *(f"{getattr(predicted, k) / getattr(trial.summary, k) - 1:+.1%}" for k in _ESTIMATED)]
        )
    table(["Run", "Bytes up", "Bytes down", "Energy", "Grams"], rows)
