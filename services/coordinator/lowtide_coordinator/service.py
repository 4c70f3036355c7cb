"""Puts the coordinator together, and runs it until its run ends."""

import gc
import resource
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from lowtide import allocator
from lowtide.preparation import Setup
from lowtide.report.summary import Summary
from lowtide.run import Run
from lowtide.serving import serve_http, service_app
from lowtide.status import Watcher
from lowtide_coordinator.dispatcher import Dispatcher
from lowtide_coordinator.metrics import metrics
from lowtide_coordinator.rpc import serve_grpc


@dataclass(frozen=True, kw_only=True)
class Addresses:
    grpc: str
    http: str


def _make_room() -> None:
    """Each agent takes a file descriptor, and the usual limit is 1,024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (2**16 if most < 0 else most, most))
    allocator.share_one_heap()
    allocator.keep_freed_memory()
    gc.freeze()  # A full collection stops the event loop, so it is spared all that has been imported.


async def serve(
    setup: Setup, addresses: Addresses, watcher: Watcher, ready: Callable[[Addresses], None]
) -> Summary:
    """Calls `ready` with the addresses in use, once agents can join."""
    _make_room()
    with Run(setup, watcher, durable=True) as run, ThreadPoolExecutor(1, "run") as thread:
        dispatcher = Dispatcher(run, thread, min_clients=len(setup.members) or setup.settings.run.min_clients)
        app = service_app(
            "Lowtide coordinator", status=lambda: run.status, metrics=lambda: metrics(run.status)
        )
        # A finished run still listens for a moment, to release real agents that missed its end.
        if not (run.done and setup.members):
            async with (
                serve_http(app, addresses.http) as url,
                serve_grpc(dispatcher, addresses.grpc) as target,
            ):
                ready(Addresses(grpc=target, http=url))
                await dispatcher.drive()
    return run.summary
