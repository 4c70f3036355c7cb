"""A whole payload: magic, version, header, a record for each tensor, and a checksum."""

from collections.abc import Collection, Iterator, Mapping
from numbers import Integral, Real

import numpy as np
from zlib_ng import zlib_ng as zlib

from lowtide.codec.binary import CodecError, Reader, require, varint
from lowtide.codec.header import (
    FLOATS,
    TensorInfo,
    bytes_of,
    check_limits,
    largest_header,
    read_header,
    write_header,
)
from lowtide.codec.pruning import prune
from lowtide.codec.records import (
    MAX_CLUSTERS,
    Survivors,
    largest_lossy,
    read_record,
    write_exact,
    write_lossy,
)
from lowtide.errors import suggest
from lowtide.tensors import Array

MAGIC = b"LTC"
VERSION = 1
_PREFIX = MAGIC + bytes([VERSION])
_CHECKSUM_BYTES = 4
LEAST_SPARED_CLUSTERS = 16


def encode(
    tensors: Mapping[str, Array],
    sparsity: float = 0.5,
    clusters: int = 32,
    *,
    exact: Collection[str] = (),
    spared: Collection[str] = (),
) -> bytes:
    """Compress `tensors`. Those named in `exact`, and all that are not floating-point, lose nothing.

    Of the others' values, the smallest share `sparsity` become zero, and the rest of each tensor are
    rounded to at most `clusters` values. Those named in `spared` are not pruned, and get 16 or more.
    """
    return compress(tensors, sparsity, clusters, exact=exact, spared=spared)[0]


def compress(
    tensors: Mapping[str, Array],
    sparsity: float,
    clusters: int,
    *,
    exact: Collection[str],
    spared: Collection[str],
    tolerance: float = 0.0,
) -> tuple[bytes, dict[str, Survivors]]:
    """Like `encode`, and also gives what each tensor will decode to, as error feedback needs.

    A pruned tensor gets a quarter of the clusters if that loses under `tolerance` of its survivors' squares.
    """
    _check_settings(sparsity, clusters)
    arrays = _sorted_arrays(tensors)
    exact, spared = _known_names(exact, arrays, "exact"), _known_names(spared, arrays, "spared")
    infos = {name: _info(array, name in exact) for name, array in arrays.items()}
    check_limits(infos)
    lossy = {name: arrays[name] for name, info in infos.items() if not info.exact}
    pruned = prune({name: array for name, array in lossy.items() if name not in spared}, sparsity)
    whole = prune({name: array for name, array in lossy.items() if name in spared}, 0)
    parts, sent = [_PREFIX, write_header(infos)], {}
    for name, array in arrays.items():
        if name not in lossy:
            record, sent[name] = write_exact(array), Survivors(None, array.reshape(-1))
        elif name in spared:
            record, sent[name] = write_lossy(array, next(whole), max(int(clusters), LEAST_SPARED_CLUSTERS))
        else:
            record, sent[name] = write_lossy(array, next(pruned), int(clusters), tolerance)
        parts += varint(len(record)), record
    return b"".join([*parts, _checksum(*parts)]), sent


def decode(
    payload: bytes, *, only: Collection[str] | None = None, most_bytes: int | None = None
) -> dict[str, Array]:
    """All the tensors, or those named in `only`, as writable arrays.

    A few bytes can stand for a huge tensor. So unless `most_bytes` says otherwise, the arrays may come to
    256 MiB, or to 10,000 times the payload.
    """
    return dict(iter_decode(payload, only=only, most_bytes=most_bytes))


def iter_decode(
    payload: bytes, *, only: Collection[str] | None = None, most_bytes: int | None = None
) -> Iterator[tuple[str, Array]]:
    """Like `decode`, a tensor at a time. The checksum and the header are checked before this returns."""
    opened = Opened(payload)
    wanted = opened.infos if only is None else _known_names(only, opened.infos, "only")
    most_bytes = max(2**28, 10_000 * len(payload)) if most_bytes is None else most_bytes
    if (size := sum(bytes_of(opened.infos[name]) for name in wanted)) > most_bytes:
        raise CodecError(
            f"The payload decodes to {size:,} bytes, above the limit of {most_bytes:,}. "
            "If you trust it, raise `most_bytes`."
        )
    return ((name, opened.tensor(name)) for name in opened.infos if name in wanted)


def describe(payload: bytes) -> dict[str, TensorInfo]:
    """What `decode` would return, without decoding any values."""
    return Opened(payload).infos


def largest_payload(
    tensors: Mapping[str, TensorInfo], sparsity: float, clusters: int, *, spared: Collection[str] = ()
) -> int:
    """An upper bound on the length of `encode`'s result for such tensors, whatever their values."""
    _check_settings(sparsity, clusters)
    check_limits(tensors)
    lossy, apart = [], []
    for name, info in tensors.items():
        if _is_exact(info.dtype, info.exact):
            apart.append(bytes_of(info))
        elif name in spared:
            apart.append(largest_lossy([info], 0, max(int(clusters), LEAST_SPARED_CLUSTERS)))
        else:
            lossy.append(info)
    # No one record is longer than it would be alone and unpruned.
    longest = apart + [largest_lossy([info], 0, int(clusters)) for info in lossy]
    framing = len(_PREFIX) + largest_header(tensors) + sum(map(len, map(varint, longest))) + _CHECKSUM_BYTES
    return framing + sum(apart) + largest_lossy(lossy, sparsity, int(clusters))


def _check_settings(sparsity: object, clusters: object) -> None:
    if not (isinstance(sparsity, Real) and 0 <= float(sparsity) < 1):
        raise CodecError(f"sparsity must be at least 0 and below 1, not {sparsity!r}.")
    if not (isinstance(clusters, Integral) and 1 <= int(clusters) <= MAX_CLUSTERS):
        raise CodecError(f"clusters must be a whole number from 1 to {MAX_CLUSTERS}, not {clusters!r}.")


def _sorted_arrays(tensors: Mapping[str, Array]) -> dict[str, Array]:
    for name, tensor in tensors.items():
        if not isinstance(name, str):
            raise CodecError(f"A tensor's name must be a string, not {name!r}.")
        # Arithmetic on a 0-dimensional array gives a NumPy scalar, so those count as arrays.
        if not isinstance(tensor, np.ndarray | np.generic):
            raise CodecError(f"Tensor {name!r} must be a NumPy array, not a {type(tensor).__name__}.")
    return {name: np.asarray(tensors[name]) for name in sorted(tensors)}


def _known_names(names: Collection[str], known: Collection[str], argument: str) -> set[str]:
    if isinstance(names, str):
        raise CodecError(f"`{argument}` takes a collection of names, not the one string {names!r}.")
    wanted = set(names)
    for name in wanted:
        if name not in known:
            raise CodecError(f"`{argument}` names no tensor {name!r}. {suggest(str(name), known)}")
    return wanted


def _is_exact(dtype: str, asked: bool) -> bool:
    return asked or dtype not in FLOATS


def _info(array: Array, exact: bool) -> TensorInfo:
    dtype = array.dtype.name
    return TensorInfo(array.shape, dtype, _is_exact(dtype, exact))


def _checksum(*parts: bytes | memoryview) -> bytes:
    crc = 0
    for part in parts:
        crc = zlib.crc32(part, crc)
    return crc.to_bytes(_CHECKSUM_BYTES, "little")


def _body(payload: memoryview) -> memoryview:
    """What lies between the version and the checksum, once both are found good."""
    if len(payload) < len(_PREFIX) + _CHECKSUM_BYTES or payload[: len(MAGIC)] != MAGIC:
        raise CodecError("The payload is truncated, or was not written by Lowtide's codec.")
    if (version := payload[len(MAGIC)]) != VERSION:
        raise CodecError(f"The payload has format version {version}; this Lowtide reads version {VERSION}.")
    if _checksum(payload[:-_CHECKSUM_BYTES]) != payload[-_CHECKSUM_BYTES:]:
        raise CodecError("The payload is truncated or altered: its checksum does not match.")
    return payload[len(_PREFIX) : -_CHECKSUM_BYTES]


class Opened:
    """A payload whose checksum and header are good. Each record is checked when it is read."""

    def __init__(self, payload: bytes | memoryview) -> None:
        reader = Reader(_body(memoryview(payload)))
        self.infos = read_header(reader)
        self._records = {name: reader.block() for name in self.infos}
        reader.finish()
        for name, info in self.infos.items():
            whole = not info.exact or len(self._records[name]) == bytes_of(info)
            require(whole, "an exact tensor has the wrong size")

    def survivors(self, name: str) -> Survivors:
        return read_record(self._records[name], self.infos[name])

    def tensor(self, name: str) -> Array:
        info = self.infos[name]
        try:
            return self.survivors(name).dense(info)
        except MemoryError as error:
            raise CodecError(f"Tensor {name!r} of shape {info.shape} does not fit in memory.") from error
