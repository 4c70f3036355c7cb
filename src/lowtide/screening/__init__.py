"""Screens judge clients by probes or audits. The engine keeps excluded clients out of training."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from lowtide.audit import Audit

LEAST_AUDITED = 5
NOT_JUDGED = "not judged"

BUILTIN = {
    "auto": "lowtide.screening.auto:Auto",
    "off": "lowtide.screening.off:Off",
    "gradient-norm": "lowtide.screening.gradient_norm:GradientNorm",
}


@dataclass(frozen=True, kw_only=True)
class Probe:
    client: str
    samples: int
    gradient_rms: float  # root mean square of the per-sample gradient norms

    @property
    def score(self) -> float:
        """U = |B| · sqrt(mean ‖∇f‖²)."""
        return self.samples * self.gradient_rms


@dataclass(frozen=True, kw_only=True)
class Verdict:
    keep: bool
    reason: str
    fit: float | None = None  # for the report's chart: 1 if its data is like its peers', and 0 if useless


def abstention(why: str) -> Verdict:
    return Verdict(keep=True, reason=f"{NOT_JUDGED}, since {why}")


def is_abstention(reason: str) -> bool:
    return reason.startswith(NOT_JUDGED)


class Screen(Protocol):
    """Has either method, or both. `judge` follows the probing round, and `review` each audit.

    With `needs_probe = False` it asks for no probing round, and `judge` is not called.
    """

    def judge(self, probes: Sequence[Probe], state: dict[str, Any]) -> Mapping[str, Verdict]:
        """Verdicts by client; one with none stays. JSON values put in `state` are saved with the run."""

    def review(
        self, audits: Mapping[str, Audit], excluded: Collection[str], state: dict[str, Any]
    ) -> Mapping[str, Verdict]:
        """Likewise, but a client with no verdict stays as it is. To keep one of `excluded` readmits it."""
