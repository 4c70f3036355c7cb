"""Child processes that train for a made-up fleet: quick to start, one thread each, and never orphaned."""

import atexit
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from multiprocessing.context import ForkContext, SpawnContext

from lowtide.errors import LowtideError

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def require_torch() -> None:
    if not find_spec("torch"):
        raise LowtideError(
            f"Training needs PyTorch. Install it: {sys.executable} -m pip install torch pillow"
        )


def import_torch() -> None:
    """Collecting garbage among PyTorch's objects would slow the import, and unshare a fork's pages."""
    gc.disable()
    import torch._dynamo  # noqa: F401  Optimisers import it on first use.

    import lowtide.worker.workshop  # noqa: F401

    gc.freeze()
    gc.enable()
    atexit.register(gc.unfreeze)  # Or Triton, in the CUDA build, prints a list of leaks.


@contextmanager
def children() -> Iterator[ForkContext | SpawnContext]:
    """A context to start processes from. Those still alive when the block ends are killed.

    On Linux they are forked with PyTorch already imported, which saves each one seconds and hundreds of
    megabytes. So start them before any thread, database or gRPC object exists.
    """
    require_torch()
    others = set(multiprocessing.active_children())
    if sys.platform == "linux":
        import_torch()
    try:
        yield (
            multiprocessing.get_context("fork")
            if sys.platform == "linux"
            else multiprocessing.get_context("spawn")
        )
    finally:
        ours = set(multiprocessing.active_children()) - others
        for process in ours:
            process.kill()
        for process in ours:
            process.join()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def starting() -> Iterator[None]:
    """Hold Ctrl-C back while children start, so that none meets it before `become_child`."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def use_one_thread() -> None:
    """A made-up fleet shares the cores, and its runs repeat only if sums use a fixed number of threads."""
    import torch

    torch.set_num_threads(1)


def become_child() -> None:
    """Call first in each child. Ctrl-C is the parent's to handle, and a killed parent takes it along."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    use_one_thread()
    # A task's prints go to standard error, which leaves standard output to --json.
    sys.stdout = sys.stderr
