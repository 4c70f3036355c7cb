"""Streams of byte-sized symbols, Huffman-coded by zlib with its string matching turned off.

A stream too short or too even to repay a code table is packed at a fixed width instead. That also
bounds its size whichever zlib is installed. Symbols of one or two bits are coded a byteful at a time,
since no Huffman code is shorter than a bit.
"""

import numpy as np
from zlib_ng import zlib_ng as zlib

from lowtide.codec.binary import Reader, block, deflate, inflate, require
from lowtide.tensors import Array

# The most that a stream takes beyond `bits` bits a symbol: its marker, and a last byte partly filled.
STREAM_OVERHEAD = 2
# Up to here a code table costs more than it could save, so zlib is not even started.
_SHORT_BYTES = 24
# The symbols in each byte, as one integer for quick copying.
_GROUPS = {
    bits: (np.arange(256)[:, None] >> np.arange(0, 8, bits) & 2**bits - 1)
    .astype(np.uint8)
    .view(f"u{8 // bits}")[:, 0]
    for bits in (1, 2)
}


def write_stream(symbols: Array, bits: int = 8) -> bytes:
    """Code contiguous uint8 `symbols`, each below 2 ** `bits`."""
    packed_size = _packed_size(symbols.size, bits)
    if packed_size > _SHORT_BYTES:
        coded = block(deflate(_grouped(symbols, bits).data, zlib.Z_HUFFMAN_ONLY))
        if len(coded) <= packed_size:
            return coded
    return block(b"") + _pack(symbols, bits)


def read_stream(reader: Reader, count: int, bits: int = 8) -> Array:
    coded = reader.block()
    if not coded:
        return _unpack(np.frombuffer(reader.take(_packed_size(count, bits)), np.uint8), count, bits)
    # No Huffman code is shorter than a bit, so this rules out DEFLATE's thousandfold expansion.
    size = _packed_size(count, bits) if bits in _GROUPS else count
    require(size <= 8 * len(coded), "a stream is too short for its symbols")
    symbols = np.frombuffer(inflate(coded, size), np.uint8)
    return _GROUPS[bits].take(symbols).view(np.uint8)[:count] if bits in _GROUPS else symbols


def _grouped(symbols: Array, bits: int) -> Array:
    """Narrow symbols fill each byte from its lowest bit."""
    if bits not in _GROUPS:
        return symbols
    groups = np.zeros(_packed_size(symbols.size, bits), np.uint8)
    for place in range(8 // bits):
        part = symbols[place :: 8 // bits]
        groups[: part.size] |= part * np.uint8(1 << place * bits)
    return groups


def _packed_size(count: int, bits: int) -> int:
    return (count * bits + 7) // 8


def _pack(symbols: Array, bits: int) -> bytes:
    """Whole bytes as they are; narrower symbols as bit planes, lowest first."""
    if bits == 8:
        return symbols.tobytes()
    return np.packbits(symbols & (1 << np.arange(bits, dtype=np.uint8))[:, None]).tobytes()


def _unpack(packed: Array, count: int, bits: int) -> Array:
    if bits == 8:
        return packed
    planes = np.unpackbits(packed, count=count * bits).reshape(bits, count)
    planes <<= np.arange(bits, dtype=np.uint8)[:, None]
    symbols: Array = planes.sum(axis=0, dtype=np.uint8)
    return symbols
