"""What makes each of a data set's samples the same sample the next time that it is loaded."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from lowtide.tensors import Array

_TRIED_TWICE = 16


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
    sample = dataset[row]
    return _content(sample[0] if isinstance(sample, tuple) else sample)


def identities(dataset: Any) -> Iterable[bytes | Array]:
    count = len(dataset)
    if type(dataset) is TensorDataset:
        return np.reshape(_bytes_of(dataset.tensors[0]), (count, -1))
    match getattr(dataset, "samples", None):
        case [(str() | Path(), _), *_] as samples if len(samples) == count:  # as in torchvision's ImageFolder
            return (bytes(Path(Path(path).name)) for path, _ in samples)
    if all(_input(dataset, row) == _input(dataset, row) for row in range(min(count, _TRIED_TWICE))):
        return (_input(dataset, row) for row in range(count))
    # Random augmentation leaves nothing but the place, which holds as long as samples are only appended.
    return (b"" for _ in range(count))
