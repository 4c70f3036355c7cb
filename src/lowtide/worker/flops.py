"""Counts the FLOPs of training, for the energy model."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.flop_counter import FlopCounterMode

# Counting makes a small model's step seven times slower.
COUNTED_STEPS = 100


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
def counting_flops() -> Iterator[Callable[[], float]]:
    """Yields a function that gives the total. Optimiser steps after the first few count as those did."""
    steps, thread = 0, threading.current_thread()

    def stepped(*_: object) -> None:
        nonlocal steps
        steps += threading.current_thread() is thread  # The counter sees no other.
        if steps == COUNTED_STEPS:
            counting.close()

    with ExitStack() as counting, register_optimizer_step_post_hook(stepped):
        counting.enter_context(plain_kernels())
        counter = counting.enter_context(FlopCounterMode(display=False))
        yield lambda: counter.get_total_flops() * max(1.0, steps / COUNTED_STEPS)
