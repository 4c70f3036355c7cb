"""Server memory that adapts: remembered updates correct for who is away, as far as they still predict.

Updates are put on one scale first, so that they compare across job lengths and learning rates. A round's
mean is then corrected by how its clients differed from the whole fleet last time, and smoothed over as many
rounds as it takes to hear from the fleet.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lowtide.aggregation import Round, Update
from lowtide.tensors import Array
from lowtide.weights.delta import dot

MOST_MOMENTUM = 0.7
_DECAY = 0.8  # of running estimates, each round


def _running(state: dict[str, Any], key: str, amount: float, weight: float) -> float:
    """The decaying sum of the amounts so far, over that of their weights."""
    amounts, weights = state.get(key, (0.0, 0.0))
    amounts, weights = state[key] = [_DECAY * amounts + amount, _DECAY * weights + weight]
    return float(amounts / weights) if weights else 0.0


def _work(update: Update) -> float:
    return update.samples * update.share


def _scales(updates: Sequence[Update], state: dict[str, Any]) -> tuple[dict[str, float], float]:
    """The factor that turns each update into a direction for a unit of work, and a typical job's work.

    Dividing by the work done, as FedNova does, would inflate a short job that had already converged. So an
    update is rescaled towards the typical job's length, and no further.
    """
    works = np.array([_work(update) for update in updates])
    lengths = np.array([update.norm / update.rate_scale for update in updates])
    work = _running(state, "work", float(works @ works), float(works.sum()))
    length = _running(state, "length", float(works @ lengths), float(works.sum()))
    apparent = lengths * (work / length) if length else works
    effective = np.clip(apparent, np.minimum(works, work), np.maximum(works, work))
    return {u.client: 1 / (u.rate_scale * float(e)) for u, e in zip(updates, effective, strict=True)}, work


def _withdraw(round_: Round, weights: dict[str, float]) -> Array:
    """Take the participants' memories out of the fleet's sum. Gives how they differed from the fleet."""
    remembered, scales = round_.kept("remembered"), round_.state.setdefault("scales", {})
    for gone in round_.forgotten:
        gone.read().add_to(remembered, -gone.samples * scales.pop(gone.client))
    returning = [round_.memories[name] for name in weights if name in round_.memories]
    samples = sum(memory.samples for memory in round_.memories.values()) or 1
    bias = remembered * (-sum(weights[memory.client] for memory in returning) / samples)
    for memory in returning:
        delta, scale = memory.read(), scales[memory.client]
        delta.add_to(bias, weights[memory.client] * scale)
        delta.add_to(remembered, -memory.samples * scale)
    return bias


def _novelty(round_: Round) -> float:
    """This round's weight in the running mean."""
    momentum = min(MOST_MOMENTUM, max(0.0, 1 - len(round_.updates) / len(round_.fleet)))
    heard = round_.state["heard"] = momentum * round_.state.get("heard", 0.0) + 1 - momentum
    return float((1 - momentum) / heard)


class Memory:
    keeps_updates = True

    def aggregate(self, round_: Round) -> Array:
        state, velocity, novelty = round_.state, round_.kept("velocity"), _novelty(round_)
        scales, work = _scales(round_.updates, state)
        all_work = sum(map(_work, round_.updates))
        weights = {update.client: _work(update) / all_work for update in round_.updates}
        bias = _withdraw(round_, weights)
        predicted = -dot(velocity, bias)
        velocity *= 1 - novelty
        for update in round_.updates:
            delta, scale, weight = update.read(), scales[update.client], weights[update.client]
            predicted += weight * scale * delta.dot(bias)
            delta.add_to(velocity, novelty * weight * scale)
            delta.add_to(round_.kept("remembered"), update.samples * scale)
        state["scales"].update(scales)
        # The slope of the surprise on the bias is the weight with least variance, and stale memories earn
        # none. Twice that adds no more variance than no memory at all, and removes more of the bias.
        earned = 2 * _running(state, "trust", predicted, dot(bias, bias))
        # With error feedback, a sparse update holds just the values that the last one lacked. So its memory
        # seems to predict nothing, though the bias is as real as ever.
        granted = 2 * max(update.sparsity for update in round_.updates) - 1
        trust = min(max(earned, granted, 0.0), 1.0)
        bias *= novelty * trust
        velocity -= bias
        step: Array = np.multiply(velocity, work * round_.updates[0].rate_scale, out=bias)
        return step
