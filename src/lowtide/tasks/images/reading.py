"""Reads a labelled image set in any supported form into bytes shaped (count, height, width, channels)."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lowtide import holdout
from lowtide.errors import LowtideError
from lowtide.site import Samples
from lowtide.tasks.images import arrays, folders, hub
from lowtide.tensors import Array

MOST_CLASSES = 100_000


@dataclass(frozen=True)
class Images:
    train: Samples
    test: Samples
    classes: int
    names: list[str]  # of the classes, if they have any
    groups: tuple[Array, Array] | None = None  # of the training and test samples, to split a fleet by


def _pixels(x: Array) -> Array:
    if x.ndim == 3:
        x = x[..., None]
    elif x.ndim == 4 and x.shape[3] > 4 >= x.shape[1]:
        x = x.transpose(0, 2, 3, 1)
    if x.ndim != 4 or not 1 <= x.shape[3] <= 4 or 0 in x.shape[1:] or x.dtype.kind not in "buif":
        raise ValueError(f"the images are {x.dtype}{list(x.shape)}, not (count, height, width[, channels])")
    if x.dtype != np.uint8 and x.size:
        low, high = x.min(), x.max()
        if not 0 <= low <= high <= 255:
            raise ValueError(f"pixels run from {low:g} to {high:g}, not from 0 to 1 or from 0 to 255")
        x = np.round(x * 255.0 if high <= 1 else x)
    return np.require(x, np.uint8, ["C", "W"])


def _labels(y: Array, count: int) -> Array:
    y = y[:, 0] if y.shape[1:] == (1,) else y
    if y.shape != (count,):
        raise ValueError(f"{count} images have labels of shape {list(y.shape)}, not one class number each")
    if y.dtype.kind not in "buif" or not np.all((y >= 0) & (y < np.int64(MOST_CLASSES)) & (y % 1 == 0)):
        raise ValueError(f"labels must be whole numbers from 0 to {MOST_CLASSES - 1}")
    return y.astype(np.int64)


def _hold_out(x: Array, y: Array) -> list[Samples]:
    return [(x[rows], y[rows]) for rows in holdout.split(x)]


def _checked(raw: list[Samples], names: list[str], classes: int | list[str] | None) -> Images:
    parts = [(_pixels(x), _labels(y, len(x))) for x, y in raw]
    train, test = parts if len(parts) == 2 else _hold_out(*parts[0])
    if not len(train[1]):
        raise ValueError("there are no training images")
    if train[0].shape[1:] != test[0].shape[1:]:
        raise ValueError(f"training images are {train[0].shape[1:]}, and test images {test[0].shape[1:]}")
    count = classes if isinstance(classes, int) else len(names)
    highest = int(max(train[1].max(), test[1].max(initial=0)))
    if count and highest >= count:
        raise ValueError(f"there is a label {highest}, and task.classes allows 0 to {count - 1}")
    if (count or highest + 1) < 2:
        raise ValueError("there is only one class. Set task.classes if other sites have the rest")
    return Images(train, test, count or highest + 1, names)


def _read(path: Path, classes: int | list[str] | None, size: int | None) -> Images:
    names = classes if isinstance(classes, list) else []
    if path.is_dir() and not arrays.idx_files(path):
        raw, names = folders.read(path, classes, size)
    elif size:
        raise ValueError(f"task.size applies to class folders and {hub.PREFIX} data only")
    else:
        raw = arrays.read_idx(path) if path.is_dir() else arrays.read_npz(path)
    return _checked(raw, names, classes)


@contextmanager
def _reading(place: Path | str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        raise LowtideError(
            f"Cannot read the images in {place}: {error}. Mend that, or check task.data."
        ) from None


def read_images(path: Path, classes: int | list[str] | None = None, size: int | None = None) -> Images:
    """With no test set of its own, about a tenth of the images is held out."""
    if not path.exists():
        raise LowtideError(f"task.data: there is no file or folder {path}. Paths start at the run file.")
    with _reading(path):
        return _read(path, classes, size)


def read_hub(source: hub.Source, classes: int | list[str] | None = None, size: int | None = None) -> Images:
    with _reading(hub.PREFIX + source.name):
        raw, names, groups = hub.read(source, classes if isinstance(classes, list) else [], size)
        return replace(_checked(raw, names, classes), groups=groups)
