"""A convolution's kernels as frequencies. Their changes are smooth, so fewer values then hold more of them.

This is the orthonormal cosine transform. It is written as single multiplications and additions in a fixed
order, which give the same bits on every platform, as a matrix product would not.
"""

from functools import cache, reduce

import numpy as np

from lowtide.tensors import Array

LONGEST_SIDE = 7


def has_kernels(shape: tuple[int, ...]) -> bool:
    return len(shape) == 4 and 0 not in shape and 1 < max(shape[2:]) <= LONGEST_SIDE


@cache
def _basis(side: int) -> Array:
    """Rounded, so that the last bits of a platform's cosine do not matter."""
    waves = np.cos(np.pi / side * np.outer(np.arange(side), np.arange(side) + 0.5))
    rounded = np.round(waves / np.linalg.norm(waves, axis=1, keepdims=True), 7)
    return np.asarray(rounded + 0.0, np.float32)  # The addition turns -0 into 0.


def _mixed(matrix: Array, rows: Array) -> Array:
    return np.stack([reduce(np.add, map(np.multiply, weights, rows)) for weights in matrix])


def to_spectrum(tensor: Array) -> Array:
    """Flat, with each frequency's values together."""
    height, width = tensor.shape[2:]
    planes = np.ascontiguousarray(tensor.reshape(-1, height, width).T)
    return _mixed(_basis(height), _mixed(_basis(width), planes).swapaxes(0, 1)).reshape(-1)


def from_spectrum(spectrum: Array, shape: tuple[int, ...]) -> Array:
    height, width = shape[2:]
    planes = _mixed(_basis(height).T, spectrum.reshape(height, width, -1)).swapaxes(0, 1)
    return _mixed(_basis(width).T, planes).T.reshape(shape)
