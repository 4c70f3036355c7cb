"""A change to a model's trainable values. Using one costs what it holds, not what the model does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lowtide.codec import Survivors
from lowtide.tensors import Array


def dot(first: Array, second: Array) -> float:
    """Not by BLAS, whose sums depend on how many threads it has."""
    return float(np.einsum("i,i", first, second, dtype=np.float64))


@dataclass(frozen=True)
class Delta:
    parts: Sequence[tuple[slice, Survivors]]  # a span of the vector, and what is not zero in it
    spectral: bool = False

    @classmethod
    def of(cls, vector: Array, *, spectral: bool = False) -> "Delta":
        return cls([(slice(0, vector.size), Survivors(None, vector))], spectral)

    def scaled(self, factor: float) -> "Delta":
        if factor == 1:
            return self
        return Delta(
            [(span, Survivors(at, values * factor)) for span, (at, values) in self.parts], self.spectral
        )

    def add_to(self, vector: Array, weight: float) -> None:
        for span, (positions, values) in self.parts:
            if positions is None:
                vector[span] += values * weight
            else:
                np.add.at(vector[span], positions, values * vector.dtype.type(weight))

    def dot(self, vector: Array) -> float:
        return sum(
            dot(values, vector[span] if positions is None else vector[span].take(positions))
            for span, (positions, values) in self.parts
        )

    def norm(self) -> float:
        return math.sqrt(sum(dot(values, values) for _, (_, values) in self.parts))

    def first_beyond(self, limit: float) -> tuple[int, float] | None:
        """The index and the value of a change that is larger than `limit`, or is NaN."""
        for span, (positions, values) in self.parts:
            if not -limit <= values.min(initial=0) <= values.max(initial=0) <= limit:
                at = int(np.argmin(np.abs(values) <= limit))
                return span.start + int(at if positions is None else positions[at]), float(values[at])
        return None
