"""Counts the FLOPs of training, for the energy model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode


@contextmanager
def plain_kernels() -> Iterator[None]:
    """Fused recurrent kernels hide their FLOPs from the counter, and have no backward in eval mode."""
    backends: list[Any] = [torch.backends.cudnn, torch.backends.mkldnn]
    before = [backend.enabled for backend in backends]
    try:
        for backend in backends:
            backend.enabled = False
        yield
    finally:
        for backend, enabled in zip(backends, before, strict=True):
            backend.enabled = enabled


@contextmanager
def counting_flops() -> Iterator[FlopCounterMode]:
    with plain_kernels(), FlopCounterMode(display=False) as counter:
        yield counter
