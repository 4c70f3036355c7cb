"""How `auto` makes up for what pruning takes from an update, judged on samples of its values.

Pruning slows training as a lower rate would. So what is left out is carried over, and what is sent is
stretched. But a job that comes close to its optimum asks again for all that was left out last time, and to
make up for that too would overshoot. Both therefore fade once a job undoes the model's latest move.
"""

import math

import numpy as np

from lowtide.tensors import Array
from lowtide.weights.delta import dot
from lowtide.weights.model import Model
from lowtide.weights.packing import Packing

# A value can wait many turns to be sent. By then the model has moved on, so it fades.
RESIDUAL_DECAY = 0.9
MOST_STRETCH = 1.9  # Twice as far would set a job that converges swinging for ever.
# Shares of the model's move since a client's last turn. The image models' jobs undo under a tenth.
HARMLESS_UNDOING, OVERSHOOT = 0.15, 0.3
_SAMPLE = 2**13


def sample(packing: Packing, name: str, tensor: Array) -> Array:
    """The same places of a large tensor every time, and none of a small one."""
    step = packing.size // _SAMPLE | 1
    return tensor.flat[: tensor.size * (packing.spans[name].start >= packing.small_size) : step].astype(
        packing.dtype
    )


def place_of(model: Model) -> Array:
    return np.concatenate([sample(model.packing, name, model[name]) for name in model.packing.spans])


def stretch_and_decay(total: Array, sparsity: float, delta: Array, move: Array) -> tuple[float, float]:
    """From a sample of what is to be pruned, and like samples of the job's delta and the model's move."""
    squares = np.sort(np.square(total, dtype=np.float64))
    kept, moved = float(squares[math.floor(squares.size * sparsity) :].sum()), dot(move, move)
    undone = -dot(delta, move) / moved if moved else 0.0
    trust = min(max((OVERSHOOT - undone) / (OVERSHOOT - HARMLESS_UNDOING), 0.0), 1.0)
    stretch = (float(squares.sum()) / kept) ** 2 if kept else 1.0
    return min(MOST_STRETCH, 1 + trust, stretch), min(RESIDUAL_DECAY, trust)
