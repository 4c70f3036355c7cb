"""What makes each of a data set's samples the same sample the next time that it is loaded."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from lowtide.tensors import Array

_TRIED_TWICE = 16
_CENTRED = 1e-3
_TARGETS = "label", "labels", "target", "targets", "y"


def _bytes_of(tensor: torch.Tensor) -> Array:
    return tensor.detach().cpu().to_dense().contiguous().reshape(-1).view(torch.uint8).numpy()


def _content(value: Any) -> bytes:
    if isinstance(value, torch.Tensor):
        return _bytes_of(value).tobytes()
    if isinstance(value, Mapping | tuple | list):
        return b"".join(map(_content, value.values() if isinstance(value, Mapping) else value))
    if hasattr(value, "tobytes"):  # NumPy's arrays, and Pillow's images
        return bytes(value.tobytes())
    return repr(value).encode() if isinstance(value, str | bytes | int | float) else b""


def _input(dataset: Any, row: int) -> bytes:
    """Without its target, so that mending a label does not move a sample."""
    match dataset[row]:
        case Mapping() as sample:
            return _content([value for key, value in sample.items() if key not in _TARGETS])
        case tuple([sample, *_]) | [torch.Tensor() | np.ndarray() as sample, _] | sample:
            return _content(sample)


def _is_scaled_by_itself(inputs: torch.Tensor) -> bool:
    """Whether it was standardised, or stretched from 0 to 1, so that more data would change every row."""
    if not inputs.is_floating_point() or len(inputs) < 2:
        return False
    table = inputs.detach().reshape(len(inputs), -1)
    low, high, spread = table.amin(0), table.amax(0), table.std(0)
    fractional = (table[:1000] % 1 != 0).any(0)
    # Chance alone would leave a mean about a thousand times as far from 0.
    near = _CENTRED / len(table) ** 0.5
    centred = table.mean(0).abs() < near * spread
    centred |= table.mean().abs() < near * table.std() / table.shape[1] ** 0.5
    # Pixels reach from 0 to 1 as well, but on a scale that no other row can change.
    levels = table[:1000] * 255
    pixels = inputs.ndim > 2 or bool(((levels - levels.round()).abs() < 1e-3).all())
    scaled = centred | ((low == 0) & ((high - 1).abs() < 1e-6) & (not pixels))
    return bool(2 * (scaled & fractional).sum() > fractional.sum())


def identities(dataset: Any) -> Iterable[bytes | Array]:
    count = len(dataset)
    match getattr(dataset, "samples", None):
        case [(str() | Path(), _), *_] as samples if len(samples) == count:  # as in torchvision's ImageFolder
            return (bytes(Path(Path(path).name)) for path, _ in samples)
    if type(dataset) is TensorDataset:
        if not _is_scaled_by_itself(dataset.tensors[0]):
            return np.reshape(_bytes_of(dataset.tensors[0]), (count, -1))
    elif all(_input(dataset, row) == _input(dataset, row) for row in range(min(count, _TRIED_TWICE))):
        return (_input(dataset, row) for row in range(count))
    # Such scaling or random augmentation leaves only the place, which holds while samples are only appended.
    return (b"" for _ in range(count))
