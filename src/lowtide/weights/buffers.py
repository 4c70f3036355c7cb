"""Buffers, coded exactly: a bit for each that is there, then every fourth of their bytes as a stream.

The high bytes of floats are much alike. They are more so once a `base` that both sides hold is XORed out.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from lowtide.codec.binary import CodecError, Reader
from lowtide.codec.huffman import STREAM_OVERHEAD, read_stream, write_stream
from lowtide.tensors import Array, Tensors
from lowtide.weights.packing import Packing

_STREAMS = 4


def _joined(tensors: Mapping[str, Array], names: Iterable[str]) -> Array:
    return np.frombuffer(b"".join(tensors[name].tobytes() for name in names), np.uint8)


def _flag_bytes(packing: Packing) -> int:
    return -(-len(packing.buffers) // 8)


def largest_buffers(packing: Packing) -> int:
    size = sum(packing.specs[name].nbytes for name in packing.buffers)
    return _flag_bytes(packing) + size + _STREAMS * STREAM_OVERHEAD


def write_buffers(
    packing: Packing, buffers: Mapping[str, Array], base: Mapping[str, Array] | None = None
) -> bytes:
    if not (names := [name for name in packing.buffers if name in buffers]):
        return b""
    content = _joined(buffers, names) ^ (0 if base is None else _joined(base, names))
    flags = np.packbits([name in buffers for name in packing.buffers]).tobytes()
    return flags + b"".join(write_stream(content[first::_STREAMS].copy()) for first in range(_STREAMS))


def read_buffers(packing: Packing, coded: memoryview, base: Mapping[str, Array] | None) -> Tensors:
    try:
        reader = Reader(coded)
        flags = np.unpackbits(np.frombuffer(reader.take(_flag_bytes(packing)), np.uint8))
        specs = [packing.specs[name] for name, there in zip(packing.buffers, flags, strict=False) if there]
        content = np.empty(sum(spec.nbytes for spec in specs), np.uint8)
        for first in range(_STREAMS):
            content[first::_STREAMS] = read_stream(reader, content[first::_STREAMS].size)
        reader.finish()
    except CodecError:
        raise CodecError("its buffers are not of the model's sizes") from None
    content ^= 0 if base is None else _joined(base, (spec.name for spec in specs))
    buffers, start = {}, 0
    for spec in specs:
        raw, start = content[start : start + spec.nbytes], start + spec.nbytes
        buffers[spec.name] = (raw != 0 if spec.dtype == "bool" else raw.view(spec.dtype)).reshape(spec.shape)
    return buffers
