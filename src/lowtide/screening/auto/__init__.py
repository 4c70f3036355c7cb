"""Screening with no threshold to set: each client's audit is judged against its peers'."""

from collections.abc import Collection, Mapping
from statistics import mode
from typing import Any

from lowtide.audit import Audit
from lowtide.screening import LEAST_AUDITED, Verdict, abstention
from lowtide.screening.auto import inputs, labels, losses

_UNMATCHED = abstention("it shares too few samples of any class with its peers")
_DIVIDED = abstention("half the fleet disagrees with the rest, and there is no telling who is right")


def _targets(audits: Mapping[str, Audit], excluded: Collection[str]) -> dict[str, Verdict]:
    # Most of the fleet says what kind of task this is. A sensor stuck at 0 looks like a classifier's data.
    outputs = mode(audit.centres.shape[1] for audit in audits.values())
    if not outputs:
        return losses.judge(audits)
    classed = {name: a for name, a in audits.items() if len(a.classes) and a.centres.shape[1] == outputs}
    judged = labels.judge(classed, excluded) if len(classed) >= LEAST_AUDITED else {}
    return dict.fromkeys(audits, _UNMATCHED) | judged


class Auto:
    def review(
        self, audits: Mapping[str, Audit], excluded: Collection[str], state: dict[str, Any]
    ) -> dict[str, Verdict]:
        noisy = inputs.judge(audits)
        verdicts = _targets({name: a for name, a in audits.items() if name not in noisy}, excluded) | noisy
        if 2 * sum(not verdict.keep for verdict in verdicts.values()) >= len(audits):
            return dict.fromkeys(audits, _DIVIDED) | noisy
        return verdicts
