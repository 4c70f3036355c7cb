"""A model's layout: which tensors it has and how each travels. All parties to a run share one."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, field_validator

from lowtide.tensors import DTYPE_NAMES, Array, Tensors
from lowtide.weights.packing import Packing


class TensorSpec(BaseModel):
    """Trainable tensors travel as deltas, buffers exactly, and frozen ones only as `digest`."""

    model_config = ConfigDict(frozen=True)

    name: str
    shape: tuple[NonNegativeInt, ...]
    dtype: str
    role: Literal["trainable", "buffer", "frozen"]
    aliases: tuple[str, ...] = ()  # further names of a tied tensor
    digest: str = ""

    @field_validator("dtype")
    @classmethod
    def _known(cls, dtype: str) -> str:
        if dtype not in DTYPE_NAMES:
            raise ValueError(f"the dtype {dtype} is not supported")
        return dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * np.dtype(self.dtype).itemsize

    def __str__(self) -> str:
        tied = f", tied to {', '.join(self.aliases)}" if self.aliases else ""
        held = f", hash {self.digest[:8]}" if self.digest else ""
        return f"{self.dtype}{list(self.shape)} ({self.role}{tied}{held})"


class Layout(BaseModel):
    model_config = ConfigDict(frozen=True)

    tensors: tuple[TensorSpec, ...]

    @cached_property
    def packing(self) -> Packing:
        return Packing(self.tensors)

    @property
    def sent(self) -> dict[str, TensorSpec]:
        """The tensors that cross the wire, in name order."""
        return self.packing.specs

    @cached_property
    def dense_bytes(self) -> int:
        """What one transfer would take as float32."""
        return 4 * sum(tensor.size for tensor in self.sent.values())

    def difference(self, other: "Layout") -> str | None:
        """How `other` first departs from this layout, if it does."""
        ours, theirs = ({t.name: t for t in layout.tensors} for layout in (self, other))
        for name in sorted(ours.keys() | theirs.keys()):
            if ours.get(name) != theirs.get(name):
                return f"tensor {name!r} is {theirs.get(name, 'absent')}, not {ours.get(name, 'absent')}"
        return None

    def with_aliases(self, model: Mapping[str, Array]) -> Tensors:
        """The model under every name that `load_state_dict` expects."""
        return {name: model[t.name] for t in self.sent.values() for name in (t.name, *t.aliases)}
