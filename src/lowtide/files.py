"""Files that appear whole or not at all."""

import errno
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import safetensors.numpy

from lowtide.errors import LowtideError
from lowtide.tensors import Array, Tensors, raw

_BYTES_AT_ONCE = 1 << 20


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move(source: Path, target: Path, *, durable: bool) -> None:
    """Rename a finished file into place. If `durable`, it also survives a power cut."""
    if durable:
        _flush(source)
    source.replace(target)
    if durable:
        _flush(target.parent)


@contextmanager
def whole(path: Path, *, durable: bool) -> Iterator[Path]:
    """A file to write, which takes the place of `path` if the block ends well."""
    partial = path.with_name(f".{path.name}.part")
    try:
        yield partial
        move(partial, path, durable=durable)
    except BaseException:
        partial.unlink(missing_ok=True)  # It may be what has filled the disk.
        raise


def write_whole(path: Path, content: bytes, *, durable: bool) -> None:
    with whole(path, durable=durable) as partial:
        partial.write_bytes(content)


def write_secret(path: Path, text: str) -> None:
    """At no moment can anyone but its owner read it."""
    with whole(path, durable=True) as partial:
        partial.unlink(missing_ok=True)
        partial.touch(0o600, exist_ok=False)
        partial.write_text(text, encoding="utf-8")


def unused(stem: str) -> Path:
    """The first of stem-1, stem-2 and so on that is not there yet."""
    return next(path for number in count(1) if not (path := Path(f"{stem}-{number}")).exists())


def flag(path: Path | None, raised: bool) -> None:
    """A file that is there only while something holds, for a container's health check."""
    if path and raised != path.exists():
        path.touch() if raised else path.unlink(missing_ok=True)


def write_tensors(path: Path, tensors: Tensors, frozen: Mapping[str, str] | None = None) -> None:
    """As safetensors, with no copy in memory. `frozen` has the digests of the tensors that are left out."""
    with whole(path, durable=True) as partial:
        try:
            safetensors.numpy.save_file(tensors, partial, {"frozen": json.dumps(frozen)} if frozen else None)
        except safetensors.SafetensorError as error:
            raise OSError(errno.EIO, f"Cannot write {path}: {error}") from None


def frozen_of(path: Path) -> dict[str, str]:
    with safetensors.safe_open(path, "numpy") as file:
        return dict(json.loads((file.metadata() or {}).get("frozen", "{}")))


def copy_start(source: Path, target: Path, size: int, *, durable: bool) -> None:
    with whole(target, durable=durable) as partial, source.open("rb") as old, partial.open("wb") as new:
        for start in range(0, size, _BYTES_AT_ONCE):
            new.write(old.read(min(_BYTES_AT_ONCE, size - start)))


def overwrite(path: Path, arrays: Iterable[Array], *, durable: bool) -> None:
    """Write over a file that nothing relies on now. That is several times quicker than making a new one."""
    new = not path.exists()
    with path.open("wb" if new else "r+b") as file:
        for array in arrays:
            file.write(raw(array))
        file.truncate()
    if durable:
        _flush(path)
    if durable and new:
        _flush(path.parent)


def read_array(path: Path, size: int | None = None, offset: int = 0) -> Array:
    """A file's bytes, or some of them, as a writable array."""
    with path.open("rb") as file:
        array = np.empty(os.fstat(file.fileno()).st_size if size is None else size, np.uint8)
        file.seek(offset)
        if file.readinto(array.data) != array.size:
            raise LowtideError(
                f"{path} is shorter than it was when Lowtide wrote it. "
                "Restore the folder from a backup, or start afresh."
            )
    return array
