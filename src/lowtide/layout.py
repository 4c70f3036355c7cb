"""A model's layout: which tensors it has and how each travels. All parties to a run share one."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, field_validator, model_validator

from lowtide.codec.header import MAX_DECODED_BYTES, MAX_DIMENSIONS, MAX_TENSORS
from lowtide.dtypes import dtype_named
from lowtide.tensors import DTYPE_NAMES, Array, Tensors, is_floating
from lowtide.weights.packing import Packing

# The codec's own groups begin with a dot.
_TensorName = Annotated[str, Field(max_length=1000, pattern=r"^[^.\p{Cc}]\P{Cc}*$")]


class TensorSpec(BaseModel):
    """Trainable tensors travel as deltas, buffers exactly, and frozen ones only as `digest`."""

    model_config = ConfigDict(frozen=True)

    name: _TensorName
    shape: tuple[NonNegativeInt, ...] = Field(max_length=MAX_DIMENSIONS)
    dtype: str
    role: Literal["trainable", "buffer", "frozen"]
    aliases: tuple[_TensorName, ...] = ()  # further names of a tied tensor
    digest: str = Field("", pattern=r"^[0-9a-f]{0,64}$")

    @field_validator("dtype")
    @classmethod
    def _known(cls, dtype: str) -> str:
        if dtype not in DTYPE_NAMES:
            raise ValueError(f"the dtype {dtype!r:.40} is not supported")
        return dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * dtype_named(self.dtype).itemsize

    def __str__(self) -> str:
        tied = f", tied to {', '.join(self.aliases)}" if self.aliases else ""
        held = f", hash {self.digest[:8]}" if self.digest else ""
        return f"{self.dtype}{list(self.shape)} ({self.role}{tied}{held})"


class Layout(BaseModel):
    model_config = ConfigDict(frozen=True)

    tensors: tuple[TensorSpec, ...] = Field(max_length=MAX_TENSORS)

    @model_validator(mode="after")
    def _can_travel(self) -> "Layout":
        names = [name for tensor in self.tensors for name in (tensor.name, *tensor.aliases)]
        trainable = [tensor for tensor in self.tensors if tensor.role == "trainable"]
        sent = (tensor for tensor in self.tensors if tensor.role != "frozen")
        if len(set(names)) < len(names):
            raise ValueError("two tensors have one name")
        if not any(tensor.size for tensor in trainable):
            raise ValueError("it has no trainable parameters")
        if not all(is_floating(tensor.dtype) for tensor in trainable):
            raise ValueError("a trainable tensor is not floating-point")
        if (
            sum(math.prod(filter(None, t.shape)) * dtype_named(t.dtype).itemsize for t in sent)
            > MAX_DECODED_BYTES
        ):
            raise ValueError(f"the tensors that travel are above the limit of {MAX_DECODED_BYTES >> 30} GiB")
        return self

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
