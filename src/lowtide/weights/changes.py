"""Updates and broadcasts as payloads of the codec: a delta of the trainable values, and exact buffers.

The delta is coded tensor by tensor, or in two groups, which saves a name and a codebook for each tensor.
Groups are cut from a spectral vector. No module's tensor can be named with a leading dot, so they are.
"""

from collections.abc import Mapping

import numpy as np

from lowtide import codec
from lowtide.codec import CodecError, TensorInfo
from lowtide.messages import Coding
from lowtide.tensors import Array, Tensors
from lowtide.weights.buffers import largest_buffers, read_buffers
from lowtide.weights.delta import Delta
from lowtide.weights.packing import Packing

SMALL, LARGE = ".s", ".l"
BUFFERS = ".b"


def _parts(packing: Packing, *, grouped: bool) -> dict[str, tuple[slice, tuple[int, ...]]]:
    if not grouped:
        return {name: (span, packing.specs[name].shape) for name, span in packing.spans.items()}
    spans = {SMALL: slice(0, packing.small_size), LARGE: slice(packing.small_size, packing.size)}
    return {name: (span, (span.stop - span.start,)) for name, span in spans.items() if span.stop > span.start}


def pack(packing: Packing, coding: Coding, vector: Array | None, buffers: bytes) -> tuple[bytes, Delta]:
    """The payload, and the delta that its reader will get. `buffers` is from `write_buffers`."""
    parts = {} if vector is None else _parts(packing, grouped=coding.grouped)
    tensors = {name: np.asarray(vector)[span].reshape(shape) for name, (span, shape) in parts.items()}
    if buffers:
        tensors[BUFFERS] = np.frombuffer(buffers, np.uint8)
    payload, sent = codec.compress(
        tensors,
        coding.sparsity,
        coding.clusters or 1,
        exact=() if coding.clusters else parts,
        spared=parts.keys() & {SMALL},
        tolerance=coding.tolerance,
    )
    return payload, Delta([(span, sent[name]) for name, (span, _) in parts.items()], coding.grouped)


def largest_changes(packing: Packing, coding: Coding) -> int:
    """An upper bound on the length of a payload."""
    infos = {
        name: TensorInfo(shape, packing.dtype.name, exact=not coding.clusters)
        for name, (_, shape) in _parts(packing, grouped=coding.grouped).items()
    }
    if packing.buffers:
        infos[BUFFERS] = TensorInfo((largest_buffers(packing),), "uint8", exact=True)
    return codec.largest_payload(infos, coding.sparsity, coding.clusters or 1, spared=[SMALL])


class Changes:
    """A payload that is not yet trusted. Nothing is decoded unless its size is the model's."""

    def __init__(self, packing: Packing, payload: bytes | memoryview) -> None:
        self._packing = packing
        self._payload = codec.Opened(payload)
        found = {name: info for name, info in self._payload.infos.items() if name != BUFFERS}
        self._grouped = bool(found.keys() & {SMALL, LARGE})
        self._parts = _parts(packing, grouped=self._grouped) if found else {}
        for name in sorted(self._parts.keys() - found.keys()):
            raise CodecError(f"tensor {name!r} is missing")
        for name, info in found.items():
            if name not in self._parts:
                raise CodecError(f"the model has no trainable tensor {name!r:.100}")
            shape, dtype = self._parts[name][1], packing.dtype.name
            if (info.shape, info.dtype) != (shape, dtype):
                raise CodecError(
                    f"tensor {name!r} is {info.dtype}{list(info.shape)}, not {dtype}{list(shape)}"
                )

    def delta(self) -> Delta:
        parts = [(span, self._payload.survivors(name)) for name, (span, _) in self._parts.items()]
        return Delta(parts, self._grouped)

    def buffers(self, base: Mapping[str, Array] | None = None) -> Tensors:
        if not (info := self._payload.infos.get(BUFFERS)):
            return {}
        if info.dtype != "uint8" or len(info.shape) != 1:
            raise CodecError("its buffers are not exact bytes")
        return read_buffers(self._packing, self._payload.tensor(BUFFERS).data, base)
