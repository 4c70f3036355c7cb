"""Files that appear whole or not at all, and folders that one process holds at a time."""

import fcntl
import os
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import numpy as np
import safetensors.numpy

from lowtide.errors import LowtideError
from lowtide.tensors import Array, Tensors, raw

LOCK = "lowtide.lock"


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


def write_whole(path: Path, content: bytes, *, durable: bool) -> None:
    partial = path.with_name(f".{path.name}.part")
    partial.write_bytes(content)
    move(partial, path, durable=durable)


def write_tensors(path: Path, tensors: Tensors) -> None:
    """As safetensors, with no copy in memory."""
    partial = path.with_name(f".{path.name}.part")
    try:
        safetensors.numpy.save_file(tensors, partial)
    except safetensors.SafetensorError as error:
        raise LowtideError(f"Cannot write {path}: {error}") from None
    move(partial, path, durable=False)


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
            raise LowtideError(f"{path} is shorter than it was when Lowtide wrote it.")
    return array


def lock_folder(folder: Path) -> BinaryIO:
    """Create `folder` and hold it until the returned file is closed or the process ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = (folder / LOCK).open("wb")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise LowtideError(f"Another Lowtide process is using {folder}.") from None
    return lock
