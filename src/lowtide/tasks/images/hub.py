"""Reads a data set through Hugging Face's `datasets`: from the hub by name, or from a local folder."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lowtide import holdout
from lowtide.errors import LowtideError, blame, suggest
from lowtide.site import Samples
from lowtide.tasks.images.decoding import Selection, decoded
from lowtide.tasks.images.folders import TEST_NAMES
from lowtide.tensors import Array

PREFIX = "hf:"

# Left alone, the libraries report every load, even of local files. They read these on import.
_NO_TELEMETRY = {"HF_UPDATE_DOWNLOAD_COUNTS": "0", "HF_HUB_DISABLE_TELEMETRY": "1"}
_UNLABELLED = (None, -1)


@dataclass(frozen=True, kw_only=True)
class Source:
    name: str
    config: str | None = None
    image_column: str | None = None
    label_column: str | None = None
    split_by: str | None = None


def _library() -> Any:
    for variable, value in _NO_TELEMETRY.items():
        os.environ.setdefault(variable, value)
    try:
        import datasets
    except ModuleNotFoundError:
        raise LowtideError(
            f"task.data: {PREFIX} needs Hugging Face's datasets. "
            'In Lowtide\'s folder, run: pip install ".[datasets]"'
        ) from None
    return datasets


def _location(name: str) -> str:
    if not name:
        raise LowtideError(f'task.data: name a data set, as in "{PREFIX}uoft-cs/cifar10".')
    if not name.startswith((".", "/", "~")):
        return name
    folder = Path(name).expanduser().absolute()
    if not folder.is_dir():  # The library would go on to ask the hub for it.
        raise LowtideError(f"task.data: there is no folder {folder}. Paths start at the run file.")
    return str(folder)


def _load(source: Source) -> Any:
    with blame(f"task.data: loading {PREFIX}{source.name}"):
        splits = _library().load_dataset(_location(source.name), source.config, keep_in_memory=False)
    if "train" not in splits:
        raise ValueError(f"there is no train split, only {', '.join(splits)}")
    return splits


def _named(features: Mapping[str, Any], key: str, name: str) -> str:
    if name not in features:
        raise LowtideError(f"task.{key}: there is no column {name!r}. {suggest(name, features)}")
    return name


def _column(features: Mapping[str, Any], key: str, name: str | None, kind: type) -> str:
    """The column that the option `key` names, or else the only one of its kind."""
    if name:
        return _named(features, key, name)
    found = [column for column, feature in features.items() if isinstance(feature, kind)]
    if len(found) != 1:
        raise ValueError(
            f"{len(found) or 'no'} columns are of the type {kind.__name__}. "
            f"Set task.{key} to one of: {', '.join(found or features)}"
        )
    return found[0]


def _plain(features: Mapping[str, Any], key: str, name: str) -> str:
    if not isinstance(features[name], (_library().ClassLabel, _library().Value)):
        raise LowtideError(
            f"task.{key}: the column {name!r} does not hold one number or name for each row. Name another."
        )
    return name


def _columns(features: Mapping[str, Any], source: Source) -> tuple[str, str, str | None]:
    """The columns of the pictures, of the labels and of the groups."""
    library = _library()
    image = _column(features, "image_column", source.image_column, library.Image)
    if not isinstance(features[image], library.Image):
        raise LowtideError(f"task.image_column: the column {image!r} does not hold pictures. Name another.")
    label = _column(features, "label_column", source.label_column, library.ClassLabel)
    group = source.split_by and _plain(features, "split_by", _named(features, "split_by", source.split_by))
    return image, _plain(features, "label_column", label), group


def _values(split: Any, column: str) -> Array:
    return np.array(split.select_columns([column]).to_dict()[column], object)


def _labelled(split: Any, label: str) -> Selection:
    return split, np.flatnonzero([value not in _UNLABELLED for value in _values(split, label)])


def _train_and_test(splits: Any, label: str) -> list[Selection]:
    train, rows = _labelled(splits["train"], label)
    if not len(rows):
        raise ValueError(f"no row of the train split has a {label}")
    # A contest's test split hides its labels, and then the validation split stands in.
    for test in (_labelled(splits[name], label) for name in TEST_NAMES if name in splits):
        if len(test[1]):
            return [(train, rows), test]
    return [(train, rows[part]) for part in holdout.split(b"" for _ in rows)]


def _pooled(selections: Sequence[Selection], column: str) -> list[Any]:
    return [value for split, rows in selections for value in _values(split, column)[rows]]


def _labels(values: list[Any], feature: Any, wanted: list[str]) -> tuple[list[Any], list[str]]:
    """Class numbers, and the classes' names: those `wanted`, or else the data set's own."""
    if isinstance(feature, _library().ClassLabel):
        if not wanted:
            return values, feature.names
        values = feature.int2str(values)
    elif not isinstance(values[0], str):
        return values, wanted
    names = wanted or sorted(set(values))
    numbers = {name: number for number, name in enumerate(names)}
    if unknown := sorted(set(values) - numbers.keys()):
        raise ValueError(f"task.classes lacks {unknown[0]!r}. {suggest(unknown[0], names).rstrip('.')}")
    return [numbers[value] for value in values], names


def _groups(values: list[Any], column: str) -> Array:
    if None in values:
        raise ValueError(f"some rows have no {column} to split by")
    return np.unique(values, return_inverse=True)[1]


def read(
    source: Source, wanted: list[str], size: int | None
) -> tuple[list[Samples], list[str], tuple[Array, Array] | None]:
    """The training and test samples, the names of the classes, and the groups if any are asked for."""
    splits = _load(source)
    features = splits["train"].features
    image, label, group = _columns(features, source)
    selections = _train_and_test(splits, label)
    trained = len(selections[0][1])
    labels, names = _labels(_pooled(selections, label), features[label], wanted)
    groups = _groups(_pooled(selections, group), group) if group else None
    parts = list(zip(decoded(selections, image, size), np.split(np.array(labels), [trained]), strict=True))
    return parts, names, None if groups is None else (groups[:trained], groups[trained:])
