"""Work on a Ray cluster, behind the same executor interface as local processes."""

import logging
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from lowtide.errors import LowtideError

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")

try:
    import ray
    from ray.exceptions import RayError, RayTaskError
except ModuleNotFoundError:
    raise LowtideError('--ray needs Ray. In Lowtide\'s folder, run: pip install ".[ray]"') from None


def _result(reference: Any) -> Any:
    try:
        return ray.get(reference)
    except RayError as error:
        if isinstance(error, RayTaskError) and isinstance(error.cause, LowtideError):
            raise LowtideError(str(error.cause)) from None
        cause = str(error).strip().splitlines()[-1]
        raise LowtideError(
            f"A Ray worker failed ({cause}). See `ray logs`, then run this again to resume."
        ) from None


def call(function: Callable[..., Any], *arguments: object) -> Any:
    """Run a function on one of the cluster's cores, in a process of its own."""
    return _result(ray.remote(num_cpus=1, max_calls=1)(function).remote(*arguments))


class Remote:
    """An object that lives on one of the cluster's cores. Calling its methods waits for them."""

    def __init__(self, kind: type, *arguments: object) -> None:
        self._actor: Any = ray.remote(num_cpus=1)(kind).remote(*arguments)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *arguments: _result(getattr(self._actor, method).remote(*arguments))


@contextmanager
def threads(
    address: str, count: Callable[[int], int], initializer: Callable[[], None] | None = None
) -> Iterator[Executor]:
    """Connect, and give threads to wait on remote work: `count` of the cluster's cores, and no more."""
    try:
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (ConnectionError, ValueError) as error:
        raise LowtideError(
            f"Cannot reach a Ray cluster at {address} ({error}). Check it with `ray status`."
        ) from None
    cores = max(1, int(ray.cluster_resources().get("CPU", 1)))
    pool = ThreadPoolExecutor(min(count(cores), cores), initializer=initializer)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        ray.shutdown()
