"""Turns a trained model into an update: a compressed delta with error feedback, and exact buffers."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from lowtide.codec.pruning import kept_share
from lowtide.errors import LowtideError
from lowtide.messages import Coding
from lowtide.tensors import Array, widened
from lowtide.weights.buffers import write_buffers
from lowtide.weights.changes import pack
from lowtide.weights.model import Model
from lowtide.weights.packing import Packing
from lowtide.worker.outbox import Reader, nothing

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


def _deltas(before: Model, after: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
    for name in before.packing.spans:
        if not np.isfinite(trained := widened(after[name])).all():
            raise LowtideError(
                f"Training put NaN or infinity in tensor {name!r}. Check the data, or lower "
                "training.learning_rate."
            )
        yield name, np.asarray(trained - widened(before[name]))


def encode_update(
    packing: Packing, coding: Coding, snapshot: Reader, after: Mapping[str, Array], residual: Reader
) -> tuple[bytes, Array]:
    before = Model(packing, snapshot())
    changed = [name for name in packing.buffers if after[name].tobytes() != before[name].tobytes()]
    buffers = write_buffers(packing, {name: after[name] for name in changed}, before)
    deltas = _deltas(before, after)
    del before  # It goes once the deltas are summed, which leaves coding its room.
    return encode_deltas(packing, coding, deltas, buffers, residual())
