"""Puts back what loading or training a task changes in a caller's own process."""

import gc
import os
import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np


@contextmanager
def restoring() -> Iterator[None]:
    import torch

    folder, threads, generators = (
        Path.cwd(),
        torch.get_num_threads(),
        (random.getstate(), np.random.get_state()),
    )
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count() * torch.cuda.is_initialized())):
            yield
    finally:
        os.chdir(folder)
        torch.set_num_threads(threads)
        random.setstate(generators[0])
        np.random.set_state(generators[1])
        gc.unfreeze()
