"""Where a tensor's survivors lie, as Huffman-coded gaps.

Coded one by one, a gap costs at least a bit, which is wasteful when most gaps are 0. So a dense tensor
writes its gaps in unary (a 0 for each value skipped, then a 1), which is just its mask, and takes eight
of those bits as a symbol. A sparse tensor writes them as base-128 digits, a stream for each digit.
"""

import numpy as np

from lowtide.codec.binary import Reader, require
from lowtide.codec.huffman import STREAM_OVERHEAD, read_stream, write_stream
from lowtide.tensors import Array

# Enough for a gap across the largest tensor that the format allows.
_MAX_DIGITS = 5


def write_positions(positions: Array, size: int) -> bytes:
    """Code the rising indices of the survivors among `size` values."""
    if _is_dense(positions.size, size):
        mask = np.zeros(size, bool)
        mask[positions] = True
        return write_stream(np.packbits(mask))
    gaps = positions.copy()
    gaps[1:] -= positions[:-1] + 1
    streams = []
    while gaps.size:
        longer = gaps > 127
        streams.append(write_stream(gaps.astype(np.uint8) | longer.view(np.uint8) << 7))
        gaps = gaps[longer] >> 7
    return b"".join(streams)


def read_positions(reader: Reader, count: int, size: int) -> Array:
    """The rising indices of `count` survivors among `size` values."""
    if _is_dense(count, size):
        mask = np.unpackbits(read_stream(reader, (size + 7) // 8)).view(bool)
        require(np.count_nonzero(mask) == count, "a mask does not match its count of survivors")
        positions = np.flatnonzero(mask)
    else:
        gaps = _read_gaps(reader, count, _MAX_DIGITS)
        # Summed as floats, which cannot wrap round as the integers below could.
        require(gaps.sum(dtype=np.float64) <= size, "the gaps are longer than their tensor")
        gaps[1:] += 1
        positions = gaps.cumsum(out=gaps)
    require(positions[-1] < size, "a position lies outside its tensor")
    return positions


def largest_positions(sizes: list[int], survivors: int) -> int:
    """The most bytes taken by `survivors` positions, however they fall over tensors of these sizes."""
    # A mask, and the first digits of the gaps, both take at most a byte a survivor and a bit a value.
    total = min(survivors, sum(size // 8 for size in sizes)) + len(sizes) * (STREAM_OVERHEAD + 1)
    for digit in range(1, _MAX_DIGITS):
        long_gaps = [size >> 7 * digit for size in sizes if size >> 7 * digit]
        total += min(survivors, sum(long_gaps)) + len(long_gaps) * STREAM_OVERHEAD
    return total


def _is_dense(count: int, size: int) -> bool:
    return 8 * count >= size


def _read_gaps(reader: Reader, count: int, digits_left: int) -> Array:
    require(digits_left, "a gap has too many digits")
    digits = read_stream(reader, count)
    gaps: Array = (digits & 127).astype(np.int64)
    longer = np.flatnonzero(digits > 127)
    if longer.size:
        gaps[longer] |= _read_gaps(reader, longer.size, digits_left - 1) << 7
    return gaps
