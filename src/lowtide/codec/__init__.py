"""Compresses model updates: global pruning, per-tensor k-means, then Huffman coding.

`docs/codec.md` describes the format and its limits.
"""

from lowtide.codec.binary import CodecError
from lowtide.codec.header import TensorInfo
from lowtide.codec.payload import Opened, compress, decode, describe, encode, iter_decode, largest_payload
from lowtide.codec.records import Survivors

__all__ = [
    "CodecError",
    "Opened",
    "Survivors",
    "TensorInfo",
    "compress",
    "decode",
    "describe",
    "encode",
    "iter_decode",
    "largest_payload",
]
