"""Turns a trained model into an update: a compressed delta with error feedback, and exact buffers."""

from collections.abc import Iterable, Mapping

import numpy as np

from lowtide.codec.pruning import kept_share
from lowtide.errors import LowtideError
from lowtide.messages import Coding
from lowtide.tensors import Array, widened
from lowtide.weights.buffers import write_buffers
from lowtide.weights.changes import pack
from lowtide.weights.model import Model
from lowtide.weights.packing import Packing
from lowtide.worker.outbox import nothing

# With `auto`, a value can wait many turns to be sent. By then the model has moved on, so it fades.
RESIDUAL_DECAY = 0.8
# What is left of a pruned update goes less far its own way, and that slows training as a lower rate would.
# So it is stretched to make up for it. Twice as far would set a job that converges swinging for ever.
MOST_STRETCH = 1.9


def encode_deltas(
    packing: Packing,
    coding: Coding,
    deltas: Iterable[tuple[str, Array]],
    buffers: bytes,
    residual: Array,
) -> tuple[bytes, Array]:
    """The payload, and the new residual: what it leaves out, to be added to the next update."""
    whole = residual.size == packing.size * packing.dtype.itemsize
    vector = residual.view(packing.dtype) if whole else packing.zeros()
    packing.add_tensors(vector, deltas, spectral=coding.grouped)
    small, large, stretch = vector[: packing.small_size], vector[packing.small_size :], 1.0
    if coding.grouped:
        large *= (stretch := min(MOST_STRETCH, 1 / kept_share(large, coding.sparsity)))
    payload, sent = pack(packing, coding, vector, buffers)
    if not coding.clusters:
        return payload, nothing()
    sent.add_to(vector, -1.0)
    if coding.grouped:
        small *= RESIDUAL_DECAY
        large *= RESIDUAL_DECAY / stretch
    return payload, vector.view(np.uint8)


def _delta(name: str, before: Array, after: Array) -> Array:
    if not np.isfinite(trained := widened(after)).all():
        raise LowtideError(
            f"Training put NaN or infinity in tensor {name!r}. Check the data, or lower "
            "training.learning_rate."
        )
    return np.asarray(trained - widened(before))


def encode_update(
    coding: Coding, before: Model, after: Mapping[str, Array], residual: Array
) -> tuple[bytes, Array]:
    packing = before.packing
    deltas = ((name, _delta(name, before[name], after[name])) for name in packing.spans)
    changed = (name for name in packing.buffers if after[name].tobytes() != before[name].tobytes())
    buffers = write_buffers(packing, {name: after[name] for name in changed}, before)
    return encode_deltas(packing, coding, deltas, buffers, residual)
