"""A model's tensors as views of one snapshot: the bytes that are hashed, stored and sent."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from lowtide.errors import LowtideError
from lowtide.tensors import Array, digest
from lowtide.weights.changes import Changes
from lowtide.weights.delta import Delta
from lowtide.weights.packing import Packing, Stretch
from lowtide.weights.spectra import from_spectrum, to_spectrum

_VALUES_AT_ONCE = 2**17


def _blocks(delta: Delta, within: slice) -> Iterator[tuple[slice | Array, Array]]:
    """The delta's values that lie `within`, a few at a time, with their indices counted from its start."""
    for span, (positions, values) in delta.parts:
        if span.start >= within.stop or span.stop <= within.start:
            continue
        shift = span.start - within.start
        ends = max(-shift, 0), min(within.stop, span.stop) - span.start
        first, last = ends if positions is None else positions.searchsorted(ends)
        for start in range(first, last, _VALUES_AT_ONCE):
            stop = min(start + _VALUES_AT_ONCE, last)
            where = slice(start + shift, stop + shift) if positions is None else positions[start:stop] + shift
            yield where, values[start:stop]


class Model(Mapping[str, Array]):
    def __init__(self, packing: Packing, snapshot: Array) -> None:
        self.packing = packing
        self.snapshot = snapshot  # uint8

    @classmethod
    def of(cls, packing: Packing, tensors: Mapping[str, Array]) -> "Model":
        model = cls(packing, np.zeros(packing.snapshot_bytes, np.uint8))
        model.assign({name: tensors[name] for name in packing.specs})
        return model

    def __getitem__(self, name: str) -> Array:
        spec = self.packing.specs[name]
        return self.snapshot[self.packing.places[name]].view(spec.dtype).reshape(spec.shape)

    def __iter__(self) -> Iterator[str]:
        return iter(self.packing.specs)

    def __len__(self) -> int:
        return len(self.packing.specs)

    def digest(self) -> str:
        return digest(self.snapshot.data)

    def assign(self, tensors: Mapping[str, Array]) -> None:
        for name, values in tensors.items():
            self[name][...] = values

    def add(self, delta: Delta, *, owed: Array | None = None) -> None:
        """Each value takes one addition and one rounding, which give the same bits on every platform.

        What the values truly moved by, after that rounding, is taken off the vector `owed`.
        """
        for stretch in self.packing.stretches:
            blocks = _blocks(delta, stretch.span)
            if delta.spectral and stretch.kernels:
                spectrum = np.zeros(math.prod(stretch.kernels), self.packing.dtype)
                for where, values in blocks:
                    spectrum[where] = values
                moved = self._move(stretch, slice(None), from_spectrum(spectrum, stretch.kernels).ravel())
                if owed is not None:
                    owed[stretch.span] -= to_spectrum(moved.reshape(stretch.kernels))
                continue
            for where, values in blocks:
                if owed is not None:
                    owed[stretch.span][where] -= self._move(stretch, where, values)
                elif isinstance(where, slice) or stretch.dtype != values.dtype:
                    self._move(stretch, where, values)
                else:  # An agent's usual case. The same sums, which the coordinator has already checked.
                    np.add.at(self.snapshot[stretch.place].view(stretch.dtype), where, values)

    def _move(self, stretch: Stretch, where: slice | Array, values: Array) -> Array:
        weights = self.snapshot[stretch.place].view(stretch.dtype)
        before = weights[where].astype(values.dtype)
        with np.errstate(over="ignore"):
            weights[where] = after = (before + values).astype(stretch.dtype, copy=False)
        moved: Array = after.astype(values.dtype, copy=False) - before
        if not (finite := np.isfinite(moved)).all():
            raise self.overflow(stretch.span.start + np.arange(weights.size)[where][finite.argmin()])
        return moved

    def apply(self, broadcast: bytes | memoryview) -> None:
        changes = Changes(self.packing, broadcast)
        self.add(changes.delta())
        self.assign(changes.buffers())

    def overflow(self, index: int) -> LowtideError:
        name = self.packing.tensor_at(index)
        return LowtideError(
            f"This round would put NaN or infinity in {name!r}, so it was not committed. "
            "Lower the learning rate, or check your own aggregator."
        )
