"""One tensor's record: its raw elements if it is exact, else its codebook, positions and cluster numbers."""

from typing import NamedTuple

import numpy as np

from lowtide.codec.binary import Reader, array_bytes, require, varint
from lowtide.codec.header import TensorInfo, size_of
from lowtide.codec.huffman import STREAM_OVERHEAD, read_stream, write_stream
from lowtide.codec.kmeans import cluster
from lowtide.codec.positions import largest_positions, read_positions, write_positions
from lowtide.codec.pruning import most_survivors
from lowtide.dtypes import dtype_named
from lowtide.tensors import Array

MAX_CLUSTERS = 256


class Survivors(NamedTuple):
    """A flat tensor that is zero but for `values`, at `positions`. With no positions, they are all of it."""

    positions: Array | None
    values: Array

    def dense(self, info: TensorInfo) -> Array:
        if self.positions is None:
            return self.values.reshape(info.shape)
        tensor = np.zeros(size_of(info), self.values.dtype)
        tensor[self.positions] = self.values
        return tensor.reshape(info.shape)


def write_exact(tensor: Array) -> bytes:
    # A bool array that is a view of other data can hold bytes other than 0 and 1.
    return array_bytes(tensor.view(np.uint8) != 0 if tensor.dtype == bool else tensor)


def write_lossy(
    tensor: Array, positions: Array, clusters: int, tolerance: float = 0.0
) -> tuple[bytes, Survivors]:
    """The record, and what reading it will give."""
    if not positions.size:
        return varint(0), Survivors(positions, np.empty(0, tensor.dtype))
    codebook, labels = cluster(tensor.reshape(-1).take(positions), clusters, tolerance)
    counts = varint(positions.size) + varint(codebook.size - 1)
    streams = write_positions(positions, tensor.size) + write_stream(labels, _label_bits(codebook.size))
    return counts + array_bytes(codebook) + streams, Survivors(positions, codebook.take(labels))


def read_record(record: memoryview, info: TensorInfo) -> Survivors:
    reader = Reader(record)
    survivors = Survivors(None, _read_exact(reader, info)) if info.exact else _read_lossy(reader, info)
    reader.finish()
    return survivors


def largest_lossy(infos: list[TensorInfo], sparsity: float, clusters: int) -> int:
    """The most bytes that the records of these tensors, pruned together, can take."""
    sizes = [size_of(info) for info in infos]
    survivors = most_survivors(sum(sizes), sparsity)
    counts = sum(len(varint(size) + varint(clusters - 1)) for size in sizes)
    widths = [dtype_named(info.dtype).itemsize for info in infos]
    codebooks = sum(min(size, clusters) * width for size, width in zip(sizes, widths, strict=True))
    codebooks = min(codebooks, survivors * max(widths, default=0))
    labels = survivors * _label_bits(clusters) // 8 + len(sizes) * STREAM_OVERHEAD
    return counts + codebooks + largest_positions(sizes, survivors) + labels


def _label_bits(clusters: int) -> int:
    return (clusters - 1).bit_length()


def _read_exact(reader: Reader, info: TensorInfo) -> Array:
    values = reader.array(dtype_named(info.dtype), size_of(info))
    require(info.dtype != "bool" or values.view(np.uint8).max(initial=0) <= 1, "a bool is neither 0 nor 1")
    return values


def _read_lossy(reader: Reader, info: TensorInfo) -> Survivors:
    """Values are only copied from the codebook, never computed, so every platform gets the same bits."""
    dtype, size = dtype_named(info.dtype), size_of(info)
    count = reader.varint("a count of survivors", size)
    if not count:
        return Survivors(np.empty(0, np.intp), np.empty(0, dtype))
    codebook = reader.array(dtype, reader.varint("a cluster number", MAX_CLUSTERS - 1) + 1)
    with np.errstate(invalid="ignore"):  # Merely testing a signalling NaN in bfloat16 warns.
        require(np.isfinite(codebook).all(), "a codebook holds NaN or Inf")
    positions = read_positions(reader, count, size)
    labels = read_stream(reader, count, _label_bits(codebook.size))
    require(int(labels.max()) < codebook.size, "a cluster number lies outside its codebook")
    return Survivors(positions, codebook.take(labels))
