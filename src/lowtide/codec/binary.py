"""The format's primitives: integers, sized blocks, arrays and DEFLATE, all read with bounds checks."""

from typing import Any

import numpy as np
from zlib_ng import zlib_ng as zlib

from lowtide.errors import LowtideError
from lowtide.tensors import Array


class CodecError(LowtideError):
    """Tensors that cannot be encoded, or a payload that cannot be decoded."""


def require(condition: object, fault: str) -> None:
    """Refuse the payload being read unless `condition` holds."""
    if not condition:
        raise CodecError(f"The payload is malformed: {fault}.")


def varint(number: int) -> bytes:
    """Unsigned LEB128: seven bits a byte, lowest first, the top bit set when more follow."""
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    digits.append(number)
    return bytes(digits)


def block(data: bytes) -> bytes:
    return varint(len(data)) + data


def array_bytes(array: Array) -> bytes:
    """The elements in row-major order, little-endian."""
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


def deflate(data: bytes | memoryview, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> bytes:
    """A block of raw DEFLATE. The payload has its own checksum, so zlib's wrapper is left off."""
    compressor = zlib.compressobj(wbits=-15, strategy=strategy)
    return compressor.compress(data) + compressor.flush()


def inflate(data: memoryview, size: int) -> bytes:
    """Undo `deflate`, never producing more than a byte beyond the declared `size`."""
    decompressor = zlib.decompressobj(wbits=-15)
    try:
        plain = decompressor.decompress(data, size + 1)
    except zlib.error as error:  # type: ignore[misc]  # Its stub calls the class an instance.
        raise CodecError("The payload is malformed: a stream is not valid DEFLATE.") from error
    whole = decompressor.eof and not decompressor.unused_data
    require(whole and len(plain) == size, "a stream is not of its declared length")
    return plain


class Reader:
    """A cursor over untrusted bytes."""

    def __init__(self, data: bytes | memoryview) -> None:
        self._rest = memoryview(data)

    def __bool__(self) -> bool:
        """Whether any bytes are left."""
        return bool(self._rest)

    def take(self, size: int) -> memoryview:
        require(size <= len(self._rest), "a field runs past its end")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def varint(self, what: str = "a length", limit: int = 2**63 - 1) -> int:
        if self._rest and (number := self._rest[0]) <= min(limit, 127):
            self._rest = self._rest[1:]
            return number
        number = 0
        for shift in range(0, 63, 7):
            digit = self.take(1)[0]
            number |= (digit & 127) << shift
            if digit < 128:
                break
        require(digit < 128 and number <= limit, f"{what} is above the limit of {limit:,}")
        return number

    def block(self) -> memoryview:
        return self.take(self.varint())

    def array(self, dtype: np.dtype[Any], count: int) -> Array:
        """A writable copy of `count` elements, in this machine's byte order."""
        return np.frombuffer(self.take(count * dtype.itemsize), dtype.newbyteorder("<")).astype(dtype)

    def finish(self) -> None:
        require(not self._rest, "bytes are left over")
