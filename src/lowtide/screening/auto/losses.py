"""Finds bad targets in tasks with no classes, such as regression and language modelling.

A high loss alone may be an honest site with large targets. So the model must also be little better
at a client's own targets than at mismatched ones, when elsewhere it is.
"""

from collections.abc import Mapping

import numpy as np

from lowtide.audit import Audit
from lowtide.screening import Verdict, abstention

DEVIATIONS = 3.5
LEAST_RATIO = 1.25
LEAST_SKILL = 0.75  # of the fleet's
_LEARNING = 0.02  # the least skill that shows the model has learned something
_MAD_TO_DEVIATION = 1.4826


def judge(audits: Mapping[str, Audit]) -> dict[str, Verdict]:
    losses, errors, mismatched = np.array(
        [(a.loss, a.loss_error, a.mismatched_loss) for a in audits.values()]
    ).T
    usual = float(np.median(losses))
    skills = (mismatched - losses) / np.maximum(np.maximum(np.abs(mismatched), np.abs(losses)), 1e-300)
    usual_skill = float(np.median(skills))
    # A loss that ignores the target, as when a model computes its own, shows no skill at all.
    if np.median(skills != 0) and usual_skill < _LEARNING:
        return dict.fromkeys(audits, abstention("the model had learned too little"))
    # Losses spread by ratios, unless they can be negative, as log-likelihoods can.
    levels = losses
    if np.quantile(losses, 0.25, method="higher") > 0:
        positive = np.maximum(losses, 1e-100)
        levels, errors = np.log(positive), errors / positive
    excess = levels - np.median(levels)
    deviations = np.hypot(_MAD_TO_DEVIATION * np.median(np.abs(excess)), errors)
    high = (excess > DEVIATIONS * deviations) & (losses - usual > (LEAST_RATIO - 1) * abs(usual))
    bad = high & (skills <= LEAST_SKILL * usual_skill)
    remarks = np.select([bad, high], [", far beyond their spread", ", but the model follows its targets"], "")
    return {
        name: Verdict(
            keep=not fault,
            reason=f"its loss is {loss:.3g} against the fleet's {usual:.3g}{remark}",
            fit=float(skill / usual_skill) if usual_skill else None,
        )
        for name, loss, skill, fault, remark in zip(audits, losses, skills, bad, remarks, strict=True)
    }
