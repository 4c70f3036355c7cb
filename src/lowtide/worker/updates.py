"""Turns a trained model into an update: a compressed delta with error feedback, and exact buffers."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np

from lowtide.codec.pruning import sample_of
from lowtide.errors import LowtideError
from lowtide.messages import Coding
from lowtide.tensors import Array, widened
from lowtide.weights.buffers import write_buffers
from lowtide.weights.changes import pack
from lowtide.weights.model import Model
from lowtide.weights.packing import Packing
from lowtide.worker import feedback
from lowtide.worker.outbox import Reader, nothing


def encode_deltas(
    packing: Packing,
    coding: Coding,
    place: Array,
    deltas: Iterable[tuple[str, Array]],
    buffers: bytes,
    residual: Array,
) -> tuple[bytes, Array]:
    """The payload, and the new residual: what it leaves out, then the `place` where the job began."""
    whole = residual.size == (packing.size + place.size) * packing.dtype.itemsize
    kept = residual.view(packing.dtype) if whole else np.zeros(packing.size + place.size, packing.dtype)
    small, large, last_place = np.split(kept, [packing.small_size, packing.size])
    vector, sampled, stretch, decay = kept[: packing.size], {}, 1.0, 1.0
    for name, delta in deltas:
        packing.add_tensors(vector, [(name, delta)], spectral=coding.grouped)
        sampled[name] = feedback.sample(packing, name, delta)
    if coding.grouped:
        delta, move = np.concatenate([sampled[name] for name in packing.spans]), (place - last_place) * whole
        stretch, decay = feedback.stretch_and_decay(sample_of(large), coding.sparsity, delta, move)
        large *= stretch
    payload, sent = pack(packing, coding, vector, buffers)
    if not coding.clusters:
        return payload, nothing()
    sent.add_to(vector, -1.0)
    if coding.grouped:
        small *= decay
        large *= decay / stretch
    last_place[:] = place
    return payload, kept.view(np.uint8)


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
    place, deltas = feedback.place_of(before), _deltas(before, after)
    del before  # It goes once the deltas are summed, which leaves coding its room.
    return encode_deltas(packing, coding, place, deltas, buffers, residual())
