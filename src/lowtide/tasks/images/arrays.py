"""Reads images that are stored as arrays: an .npz file, or MNIST's IDX files."""

import gzip
import math
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from lowtide.site import Samples
from lowtide.tensors import Array

MOST_BYTES = 16 * 2**30

_NPZ_PARTS = [("x_train", "y_train"), ("x_test", "y_test")]
_IDX_NAME = re.compile(r"(train|t10k|test).(images|labels).idx\d.ubyte(\.gz)?$", re.IGNORECASE)


def check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise ValueError(f"they take {size / 2**30:.0f} GiB, and the images task holds at most 16 GiB")


def read_npz(path: Path) -> list[Samples]:
    if not zipfile.is_zipfile(path):
        raise ValueError("it is not a whole .npz file. Name one, or a folder of IDX files or of classes")
    try:
        with np.load(path) as archive:
            check_size(sum(member.file_size for member in archive.zip.infolist()))
            names = {name.lower(): name for name in archive.files}
            parts = [part for part in _NPZ_PARTS if names.keys() & set(part)] or [("x", "y")]
            if not all(name in names for part in parts for name in part) or parts[0][0] == "x_test":
                raise ValueError(
                    f"it holds {', '.join(archive.files) or 'nothing'}, not x_train and y_train "
                    "(with x_test and y_test, if there is a test set)"
                )
            return [(archive[names[x]], archive[names[y]]) for x, y in parts]
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"the file is damaged ({error})") from None


def idx_files(folder: Path) -> dict[tuple[bool, str], Path]:
    """The folder's IDX files, by (is for training, "images" or "labels")."""
    found: dict[tuple[bool, str], Path] = {}
    for path in sorted(folder.iterdir()):
        if path.is_file() and not path.name.startswith(".") and (match := _IDX_NAME.search(path.name)):
            other = found.setdefault((match[1].lower() == "train", match[2].lower()), path)
            if not path.name.startswith(other.name):  # A file beside its own .gz is no conflict.
                raise ValueError(
                    f"both {other.name} and {path.name} are there. Keep one data set in a folder"
                )
    return found


def _read_idx_file(path: Path) -> Array:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            magic = file.read(4)
            if len(magic) < 4 or magic[:3] != b"\0\0\x08" or not magic[3]:
                raise ValueError("it is not an IDX file of bytes")
            shape = np.frombuffer(file.read(4 * magic[3]), ">u4").tolist()
            check_size(math.prod(shape))
            values = np.frombuffer(file.read(math.prod(shape) + 1), np.uint8)
        if values.size != math.prod(shape) or len(shape) != magic[3]:
            raise ValueError(f"its length does not match its shape, {shape}")
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path.name}: {error}") from None
    return values.reshape(shape)


def read_idx(folder: Path) -> list[Samples]:
    found = idx_files(folder)
    parts = []
    for training in sorted({True, *(training for training, _ in found)}, reverse=True):
        for kind in ("images", "labels"):
            if (training, kind) not in found:
                raise ValueError(f"the IDX file of {'training' if training else 'test'} {kind} is missing")
        parts.append((_read_idx_file(found[training, "images"]), _read_idx_file(found[training, "labels"])))
    return parts
