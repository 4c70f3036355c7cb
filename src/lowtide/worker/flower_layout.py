"""Gives names and roles to the bare list of arrays that a Flower client trades in."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import ValidationError
from torch import nn

from lowtide.errors import LowtideError
from lowtide.layout import Layout, TensorSpec
from lowtide.tensors import Array, Tensors, is_floating
from lowtide.validation import explain
from lowtide.worker import weights


def _modules(client: Any) -> list[nn.Module]:
    """Those that it holds, then those of its file."""
    places = vars(client), getattr(sys.modules.get(type(client).__module__), "__dict__", {})
    return [value for place in places for value in place.values() if isinstance(value, nn.Module)]


def _state(module: nn.Module) -> Tensors:
    return {name: weights.to_numpy(tensor).copy() for name, tensor in module.state_dict().items()}


def _is_state(arrays: Sequence[Array], state: Tensors) -> bool:
    return len(arrays) == len(state) and all(map(np.array_equal, arrays, state.values()))


def _thawed(layout: Layout) -> Layout:
    """`fit` may unfreeze anything. A buffer travels only when it has changed."""
    thaw = {"role": "buffer", "digest": ""}
    return Layout(
        tensors=tuple(t.model_copy(update=thaw) if t.role == "frozen" else t for t in layout.tensors)
    )


def _numbered(arrays: Sequence[Array]) -> tuple[Layout, Tensors]:
    """Any vector might be a running variance, so those travel exactly, if there is anything else to train."""
    least = min(2, max((array.ndim for array in arrays if is_floating(array.dtype.name)), default=0))
    tensors = {f"{index:04}": array.copy() for index, array in enumerate(arrays)}
    try:
        specs = [
            TensorSpec(
                name=name,
                shape=array.shape,
                dtype=array.dtype.name,
                role="trainable" if is_floating(array.dtype.name) and array.ndim >= least else "buffer",
            )
            for name, array in tensors.items()
        ]
        return Layout(tensors=tuple(specs)), tensors
    except ValidationError as error:
        raise LowtideError(f"The Flower client's parameters cannot be trained: {explain(error)}") from None


def describe(client: Any) -> tuple[Layout, Tensors]:
    """Its layout, and a copy of its first parameters by name, in its own order."""
    arrays = [np.asarray(array) for array in client.get_parameters({})]
    for module in _modules(client):
        if (state := _state(module)) and (not arrays or _is_state(arrays, state)):
            return _thawed(weights.layout_of(module)), state
    if not arrays:
        raise LowtideError("The Flower client holds no PyTorch module, so it needs a get_parameters method.")
    return _numbered(arrays)
