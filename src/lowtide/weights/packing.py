"""Where each tensor lies in a snapshot's bytes and, if it is trainable, in a flat vector of values.

In a *spectral* vector, large convolution tensors are held as frequencies. Sums, lengths and dot products
are the same either way.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lowtide.dtypes import dtype_named
from lowtide.tensors import Array, Tensors
from lowtide.weights.spectra import from_spectrum, has_kernels, to_spectrum

if TYPE_CHECKING:
    from lowtide.layout import TensorSpec

# A small tensor has at most this many values, or this share of the model's. Smallest first, they count as
# small until together they have that many values, or three times that share.
SMALL_VALUES = 1024
SMALL_SHARE = 0.01
_ALIGNMENT = 8


class Stretch(NamedTuple):
    """Neighbouring trainable tensors of one dtype, or a single large one that has kernels."""

    dtype: np.dtype[Any]
    span: slice  # in a vector
    place: slice  # in a snapshot
    kernels: tuple[int, ...] | None  # that one's shape


def _small(tensors: list[TensorSpec]) -> set[str]:
    share = SMALL_SHARE * sum(tensor.size for tensor in tensors)
    rising = sorted(
        (t for t in tensors if t.size <= max(SMALL_VALUES, share)), key=lambda tensor: tensor.size
    )
    most = max(SMALL_VALUES, 3 * share)
    totals = accumulate(tensor.size for tensor in rising)
    return {tensor.name for tensor, total in zip(rising, totals, strict=True) if total <= most}


class Packing:
    """Small trainable tensors come first, then the large ones, then those with kernels, then buffers."""

    def __init__(self, tensors: Iterable[TensorSpec]) -> None:
        self.specs = {t.name: t for t in sorted(tensors, key=lambda t: t.name) if t.role != "frozen"}
        trainable = [tensor for tensor in self.specs.values() if tensor.role == "trainable"]
        small = _small(trainable)
        self._spectral = {t.name for t in trainable if t.name not in small and has_kernels(t.shape)}
        self.small_size = sum(self.specs[name].size for name in small)
        self.dtype = np.dtype("float64" if any(t.dtype == "float64" for t in trainable) else "float32")
        self.spans: dict[str, slice] = {}
        self.places: dict[str, slice] = {}
        self.stretches: list[Stretch] = []
        self.size = self.snapshot_bytes = 0

        def kind(tensor: TensorSpec) -> tuple[bool, bool, str, str]:
            alone = tensor.name if tensor.name in self._spectral else ""
            return tensor.role == "buffer", tensor.name not in small, alone, tensor.dtype

        for (_, _, alone, dtype), alike in groupby(sorted(self.specs.values(), key=kind), kind):
            self._append(dtype_named(dtype), alike, self.specs[alone].shape if alone else None)
        self.buffers = [name for name in self.places if name not in self.spans]

    def _append(
        self, dtype: np.dtype[Any], tensors: Iterable[TensorSpec], kernels: tuple[int, ...] | None
    ) -> None:
        self.snapshot_bytes += -self.snapshot_bytes % _ALIGNMENT
        first_value, first_byte = self.size, self.snapshot_bytes
        for tensor in tensors:
            self.places[tensor.name] = slice(self.snapshot_bytes, self.snapshot_bytes + tensor.nbytes)
            self.snapshot_bytes += tensor.nbytes
            if tensor.role == "trainable":
                self.spans[tensor.name] = slice(self.size, self.size + tensor.size)
                self.size += tensor.size
        if self.size > first_value:
            span, place = slice(first_value, self.size), slice(first_byte, self.snapshot_bytes)
            self.stretches.append(Stretch(dtype, span, place, kernels))

    def zeros(self) -> Array:
        """A vector: a float32, or wider, for each trainable value."""
        return np.zeros(self.size, self.dtype)

    def tensors(self, vector: Array, *, spectral: bool) -> Tensors:
        return {
            name: from_spectrum(vector[span], self.specs[name].shape)
            if spectral and name in self._spectral
            else vector[span].reshape(self.specs[name].shape)
            for name, span in self.spans.items()
        }

    def add_tensors(self, vector: Array, tensors: Iterable[tuple[str, Array]], *, spectral: bool) -> Array:
        for name, tensor in tensors:
            part = vector[self.spans[name]]
            part += to_spectrum(tensor) if spectral and name in self._spectral else tensor.reshape(-1)
        return vector

    def tensor_at(self, index: int) -> str:
        return next(name for name, span in self.spans.items() if index < span.stop)
