"""The pictures on the benchmarks page."""

from collections.abc import Callable, Mapping
from pathlib import Path

from matplotlib.figure import Figure

from lowtide.comparison.results import Comparison
from lowtide.comparison.trials import Point

DOCS = Path(__file__).parents[2] / "docs"
_COLOURS = ("#8d9aa0", "#0b7a75", "#d9682b", "#6b4fa1")


def _save(figure: Figure, name: str) -> None:
    for axes in figure.axes:
        axes.grid(color="#e9eef0")
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("accuracy, %")
    lines, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(lines, labels, frameon=False, loc="outside lower center", ncols=len(labels))
    figure.savefig(DOCS / name, dpi=100)


def _curves(panels: Mapping[str, Comparison], x: Callable[[Point], float], label: str) -> Figure:
    figure = Figure((min(11, 4.5 * len(panels)), 3.2), layout="constrained")
    for axes, (title, found) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for arm, colour in zip(found.arms, _COLOURS[: len(found.arms)], strict=True):
            axes.plot([*map(x, arm.curve)], [100 * p.score for p in arm.curve], color=colour, label=arm.arm)
        best = 100 * max(arm.score.mean for arm in found.arms)
        axes.set(title=title, xlabel=label, ylim=(best - 25, best + 2))
    return figure


def against_grams(panels: Mapping[str, Comparison]) -> None:
    _save(_curves(panels, lambda point: 1000 * point.carbon_g, "mg of CO₂"), "carbon.png")


def against_rounds(panels: Mapping[str, Comparison]) -> None:
    _save(_curves(panels, lambda point: point.round, "rounds"), "harvesting.png")


def against_budget(found: Comparison) -> None:
    figure, (oort, *arms) = Figure((5.5, 3.2), layout="constrained"), found.arms
    axes = figure.subplots()
    shares = [100 * arm.carbon_g / oort.carbon_g for arm in arms]
    axes.axhline(100 * oort.score.mean, color=_COLOURS[0], linestyle="--", label="unconstrained oort")
    axes.plot(shares, [100 * arm.score.mean for arm in arms], "o-", color=_COLOURS[1], label="defaults")
    axes.set(xlabel="share of oort's grams, %", xlim=(0, 102))
    _save(figure, "budgets.png")
