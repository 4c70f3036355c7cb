"""A pool of child processes that ends cleanly, whenever Ctrl-C comes or a child dies."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import connection
from multiprocessing.context import BaseContext
from typing import Any, TypeVar

from lowtide.errors import LowtideError
from lowtide.processes import STOP_SIGNALS, become_child, children

_Result = TypeVar("_Result")


def _initialise(initializer: Callable[..., None] | None, *arguments: object) -> None:
    become_child()
    if initializer:
        initializer(*arguments)


@contextmanager
def _interrupted_by(stop: Callable[[], bool]) -> Iterator[None]:
    """Ctrl-C calls `stop`, and is raised when the block has unwound, or at once if there was nothing to stop.

    Raised inside one of a pool's locks, it would leave that held, or have it released twice.
    """
    presses = []

    def interrupt(number: int, _: object) -> None:
        presses.append(number)
        if len(presses) > 1 or not stop():
            raise KeyboardInterrupt

    with ExitStack() as afterwards:
        for number in STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) is signal.default_int_handler:
                afterwards.callback(signal.signal, number, signal.signal(number, interrupt))
        try:
            yield
        finally:
            if presses:
                raise KeyboardInterrupt from None


class _Pool(ProcessPoolExecutor):
    """By itself, a pool waits for ever for the rest of an answer that a dead child had half sent."""

    _result_queue: Any

    def __init__(self, count: int, context: BaseContext, initializer: Callable[[], None]) -> None:
        super().__init__(count, context, initializer)
        self._children, self._answers = self._processes, self._result_queue._writer
        self._killing, self._watchers = threading.RLock(), dict[int, threading.Thread]()

    def submit(self, fn: Callable[..., _Result], /, *args: Any, **kwargs: Any) -> Future[_Result]:
        future = super().submit(fn, *args, **kwargs)
        for pid in self._children.keys() - self._watchers.keys():
            watcher = threading.Thread(
                target=self._kill_after, args=[self._children[pid].sentinel], daemon=True
            )
            self._watchers[pid] = watcher
            watcher.start()
        return future

    def _kill_after(self, sentinel: int) -> None:
        connection.wait([sentinel])
        self.kill()

    def kill(self) -> bool:
        """Breaks the pool, and so ends every wait on it. False if it had no children."""
        with self._killing:
            for process in (ours := [*self._children.values()]):
                process.kill()
            self._answers.close()
        return bool(ours)

    def __exit__(self, *_: object) -> None:
        self.kill()
        for watcher in filter(threading.Thread.is_alive, self._watchers.values()):
            watcher.join()
        self.shutdown()


@contextmanager
def pool(
    count: int, initializer: Callable[..., None] | None = None, *arguments: object
) -> Iterator[Executor]:
    """Children that start at the first submission, and do not outlive the block even if they are busy."""
    with (
        children() as context,
        _Pool(count, context, partial(_initialise, initializer, *arguments)) as executor,
        _interrupted_by(executor.kill),
    ):
        try:
            yield executor
        except BrokenExecutor:
            raise LowtideError(
                "A training process died without a message. If it ran out of memory, try fewer --workers."
            ) from None
