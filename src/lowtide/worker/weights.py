"""Moves a PyTorch module's state to and from NumPy, and describes it as a layout."""

from collections.abc import Hashable, Mapping

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from lowtide.dtypes import dtype_named
from lowtide.errors import LowtideError
from lowtide.layout import Layout, TensorSpec
from lowtide.tensors import DTYPE_NAMES, Array, Tensors, digest_of
from lowtide.validation import explain


def to_numpy(tensor: Tensor) -> Array:
    """A view where the tensor is on the CPU, and otherwise a copy."""
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy().view(dtype_named("bfloat16")))
    return tensor.numpy()


def to_torch(array: Array) -> Tensor:
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _identity(tensor: Tensor) -> Hashable:
    """The same for tensors that are tied, whether they are one object or share their memory."""
    return (tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype) if tensor.numel() else id(tensor)


def _spec(names: list[str], tensor: Tensor) -> TensorSpec:
    dtype = str(tensor.dtype).removeprefix("torch.")
    trainable = isinstance(tensor, nn.Parameter) and tensor.requires_grad
    if dtype not in DTYPE_NAMES or (trainable and not tensor.is_floating_point()):
        raise LowtideError(
            f"The model's tensor {names[0]!r} is {dtype}, which Lowtide cannot send. "
            "Convert it to a real or integer dtype."
        )
    frozen = isinstance(tensor, nn.Parameter) and not trainable
    return TensorSpec(
        name=names[0],
        aliases=tuple(names[1:]),
        shape=tuple(tensor.shape),
        dtype=dtype,
        role="trainable" if trainable else "frozen" if frozen else "buffer",
        digest=digest_of(to_numpy(tensor)) if frozen else "",
    )


def layout_of(module: nn.Module) -> Layout:
    state = module.state_dict(keep_vars=True)
    tied: dict[Hashable, list[str]] = {}
    for name in sorted(state):
        if not isinstance(state[name], Tensor):
            raise LowtideError(
                f"The model's state {name!r} is not a tensor, and Lowtide sends only tensors. "
                "Keep it out of the state_dict."
            )
        tied.setdefault(_identity(state[name]), []).append(name)
    try:
        return Layout(tensors=tuple(_spec(names, state[names[0]]) for names in tied.values()))
    except ValidationError as error:
        raise LowtideError(f"The model cannot be trained: {explain(error)}") from None


def read(module: nn.Module, layout: Layout) -> Tensors:
    """The tensors that travel. They may change when the module does."""
    state = module.state_dict()
    return {name: to_numpy(state[name]) for name in layout.sent}


def load(module: nn.Module, layout: Layout, model: Mapping[str, Array]) -> None:
    state = {name: to_torch(array) for name, array in layout.with_aliases(model).items()}
    module.load_state_dict(state, strict=False)  # Frozen tensors are not in it.
