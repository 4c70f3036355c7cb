"""The arms of a comparison. A named one fixes every method, so a paper's arm borrows none of Lowtide's."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from lowtide.errors import LowtideError, suggest
from lowtide.runfile import split_values


def _methods(screening: str, selection: str, aggregation: str, *more: str) -> list[str]:
    # Replacing whole sections also drops the options of the run file's own methods.
    return [
        f"screening={{method={screening!r}}}",
        f"selection={{policy={selection!r}}}",
        f"aggregation={{method={aggregation!r}, clip='off', weight_cap='off'}}",  # No paper has guards.
        *more,
    ]


_UNCONSTRAINED = "carbon.budget=none"

NAMED = {
    "lowtide": ["screening={}", "selection={}", "aggregation={}"],
    # arXiv 2603.04194. WT is "with threshold", and CA "carbon-aware".
    "random": _methods("off", "random", "fedavg", _UNCONSTRAINED),
    "random-wt": _methods("gradient-norm", "random", "fedavg", _UNCONSTRAINED),
    "oort": _methods("off", "oort", "fedavg", _UNCONSTRAINED),
    "oort-wt": _methods("gradient-norm", "oort", "fedavg", _UNCONSTRAINED),
    "oort-ca": _methods("off", "oort-budget", "fedavg"),
    "oort-ca-wt": _methods("gradient-norm", "oort-budget", "fedavg"),
    # arXiv 2606.18758.
    "eh-fedavg": _methods("off", "age", "fedavg", _UNCONSTRAINED),
    "eh-fedsag": _methods("off", "age", "fedsag", _UNCONSTRAINED),
    # A Full Compression Pipeline for Green Federated Learning.
    "full-compression": _methods(
        *("off", "random", "fedavg", _UNCONSTRAINED),
        "compression={method='fixed', sparsity=0.5, clusters=32, downlink=false}",
    ),
}


@dataclass(frozen=True)
class Arm:
    label: str
    overrides: Sequence[str]  # as for --set


def _named(name: str) -> Arm:
    if name.lower() not in NAMED:
        raise LowtideError(f"--arm: there is no arm {name!r}. {suggest(name, NAMED)}")
    return Arm(name.lower(), NAMED[name.lower()])


def _varied(text: str) -> list[Arm]:
    key, _, values = text.partition("=")
    if "." not in key or not values:
        raise LowtideError(f"--vary {text}: write it as section.key=A,B, such as carbon.budget=20%,40%.")
    return [Arm(f"{key.strip()}={value}", [f"{key}={value}"]) for value in split_values(values)]


def arms(names: Sequence[str], vary: Sequence[str]) -> list[Arm]:
    """Every combination of a named arm and a value of each varied key."""
    axes = [_varied(text) for text in vary]
    if names:
        axes.insert(0, [_named(name) for text in names for name in split_values(text)])
    if not axes:
        raise LowtideError("Say what to compare, with --arm or --vary.")
    return [
        Arm(", ".join(part.label for part in parts), [text for part in parts for text in part.overrides])
        for parts in product(*axes)
    ]
