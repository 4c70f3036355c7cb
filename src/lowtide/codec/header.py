"""The table of contents of a payload: each tensor's name, shape and dtype, and the limits on them."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from lowtide.codec.binary import CodecError, Reader, block, deflate, inflate, require, varint
from lowtide.dtypes import dtype_named

MAX_DECODED_BYTES = 16 * 2**30
MAX_TENSORS = 100_000
MAX_DIMENSIONS = 32
MAX_TABLE_BYTES = 16 * 2**20

FLOATS = ("float16", "bfloat16", "float32", "float64")
# A dtype's place here is its code in the format, so only append.
DTYPE_NAMES = (
    *FLOATS,
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("complex64", "complex128"),
)


class TensorInfo(NamedTuple):
    """What a payload says about a tensor, apart from its values."""

    shape: tuple[int, ...]
    dtype: str
    exact: bool


def size_of(info: TensorInfo) -> int:
    return math.prod(info.shape)


def bytes_of(info: TensorInfo) -> int:
    return size_of(info) * dtype_named(info.dtype).itemsize


def check_limits(infos: Mapping[str, TensorInfo]) -> None:
    """Encoding and decoding share these limits, so whatever encodes also decodes."""
    if len(infos) > MAX_TENSORS:
        raise CodecError(f"{len(infos):,} tensors are above the limit of {MAX_TENSORS:,}.")
    total = 0
    for name, info in infos.items():
        if info.dtype not in DTYPE_NAMES:
            raise CodecError(f"Tensor {name!r} has dtype {info.dtype}. Use one of: {', '.join(DTYPE_NAMES)}.")
        if len(info.shape) > MAX_DIMENSIONS:
            raise CodecError(f"Tensor {name!r} has more than {MAX_DIMENSIONS} dimensions.")
        total += bytes_of(info)
        # NumPy refuses absurd sides even when another side is 0.
        if max(total, math.prod(filter(None, info.shape))) > MAX_DECODED_BYTES:
            raise CodecError(
                f"Tensor {name!r} of shape {info.shape} takes the payload above "
                f"the limit of {MAX_DECODED_BYTES >> 30} GiB when decoded."
            )


def write_header(infos: Mapping[str, TensorInfo]) -> bytes:
    """Layer names repeat themselves, and would be a good part of a small, sparse payload."""
    table = _table(infos)
    packed = deflate(table)
    return varint(len(table)) + (block(packed) if len(packed) < len(table) - 4 else block(b"") + table)


def largest_header(infos: Mapping[str, TensorInfo]) -> int:
    return len(block(_table(infos))) + 1


def read_header(reader: Reader) -> dict[str, TensorInfo]:
    size = reader.varint("the size of the table of tensors", MAX_TABLE_BYTES)
    packed = reader.block()
    table = Reader(inflate(packed, size) if packed else reader.take(size))
    count = table.varint("the number of tensors", MAX_TENSORS)
    infos = dict(_read_entry(table) for _ in range(count))
    table.finish()
    require(len(infos) == count, "a name appears twice")
    check_limits(infos)
    return infos


def _table(infos: Mapping[str, TensorInfo]) -> bytes:
    table = varint(len(infos)) + b"".join(_entry(name, info) for name, info in infos.items())
    if len(table) > MAX_TABLE_BYTES:
        raise CodecError(f"The tensors' names and shapes are above the limit of {MAX_TABLE_BYTES >> 20} MiB.")
    return table


def _entry(name: str, info: TensorInfo) -> bytes:
    numbers = (DTYPE_NAMES.index(info.dtype), info.exact, len(info.shape), *info.shape)
    return block(name.encode()) + b"".join(map(varint, numbers))


def _read_entry(table: Reader) -> tuple[str, TensorInfo]:
    try:
        name = str(table.block(), "utf-8")
    except UnicodeDecodeError as error:
        raise CodecError("The payload is malformed: a name is not UTF-8.") from error
    dtype = DTYPE_NAMES[table.varint("a dtype code", len(DTYPE_NAMES) - 1)]
    exact = bool(table.varint("an exactness flag", 1))
    require(exact or dtype in FLOATS, "a tensor that is not floating-point is marked lossy")
    dimensions = table.varint("the number of dimensions", MAX_DIMENSIONS)
    return name, TensorInfo(tuple(table.varint() for _ in range(dimensions)), dtype, exact)
