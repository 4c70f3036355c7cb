"""What both sides share. Flower's environment imports this too, so it needs only NumPy."""

import multiprocessing
import threading
from collections.abc import Callable

import numpy as np

TENSORS = 60
# Flower is faster so than with a process for each client, where its idle clients' polling takes the cores.
PROCESSES = 2
# A process's clients take turns at their jobs, since one interpreter cannot run two at once anyway.
TURN = threading.Lock()


def shapes(params: int) -> dict[str, tuple[int]]:
    edges = np.linspace(0, params, TENSORS + 1).astype(int)
    return {f"layer{index:02}": (int(size),) for index, size in enumerate(np.diff(edges))}


class Deltas:
    """Laplace values. Each client and round gets another window on one pool of them."""

    def __init__(self, params: int) -> None:
        self._shapes = shapes(params)
        rng, size = np.random.default_rng(0), params + 2**20
        self._pool = rng.standard_exponential(size, np.float32)
        self._pool *= rng.choice(np.float32([-1e-3, 1e-3]), size)

    def of(self, client: int, round_: int) -> dict[str, np.ndarray]:
        start, deltas = (client * 7919 + round_ * 104_729) % 2**20, {}
        for name, (size,) in self._shapes.items():
            deltas[name], start = self._pool[start : start + size], start + size
        return deltas


def _in_threads(client: Callable[[int], object], indices: range) -> None:
    threads = [threading.Thread(target=client, args=(index,)) for index in indices]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def run_fleet(client: Callable[[int], object], count: int) -> None:
    """Each client is a thread in one of a few processes."""
    context = multiprocessing.get_context("fork")
    for first in range(PROCESSES):
        context.Process(target=_in_threads, args=(client, range(first, count, PROCESSES))).start()
