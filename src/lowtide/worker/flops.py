"""Counts the FLOPs of training, for the energy model."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

Shape = Sequence[int]


@contextmanager
def plain_kernels() -> Iterator[None]:
    """Fused recurrent and attention kernels hide their FLOPs, and some have no backward in eval mode."""
    backends: list[Any] = [torch.backends.cudnn, torch.backends.mkldnn]
    before, fast = [backend.enabled for backend in backends], torch.backends.mha.get_fastpath_enabled()
    try:
        for backend in backends:
            backend.enabled = False
        torch.backends.mha.set_fastpath_enabled(False)
        yield
    finally:
        for backend, enabled in zip(backends, before, strict=True):
            backend.enabled = enabled
        torch.backends.mha.set_fastpath_enabled(fast)


def _convolution_backward(output: Shape, given: Shape, weight: Shape, *options: Any, **_: Any) -> int:
    """Each gradient costs what the forward pass did. PyTorch's own formula ignores groups."""
    transposed, wanted = options[4], options[7]
    places = given[0] * math.prod((given if transposed else output)[2:])
    return 2 * places * math.prod(weight) * sum(wanted[:2])


class _NoModules(nullcontext[None]):
    """The counter's own tracker hooks each module, which holds on to graphs and breaks `autograd.grad`."""

    parents = ("Global",)


@contextmanager
def counting_flops() -> Iterator[FlopCounterMode]:
    formulas = {torch.ops.aten.convolution_backward: _convolution_backward}
    counter = FlopCounterMode(display=False, custom_mapping=formulas)
    counter.mod_tracker = _NoModules()  # type: ignore[assignment]
    with plain_kernels(), counter:
        yield counter
