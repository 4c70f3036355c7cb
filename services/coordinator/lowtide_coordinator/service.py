"""Puts the coordinator together, and runs it: for good, or until its one run ends."""

import gc
import resource
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from lowtide import allocator
from lowtide.addresses import Address
from lowtide.errors import LowtideError
from lowtide.preparation import Setup
from lowtide.report.summary import Summary
from lowtide.run import claim
from lowtide.serving import serve_http
from lowtide.status import Watcher
from lowtide_coordinator import access, api, identity
from lowtide_coordinator.cap import Cap, Limit
from lowtide_coordinator.catalogue import Catalogue
from lowtide_coordinator.desk import Desk
from lowtide_coordinator.lobby import Hangup, Lobby
from lowtide_coordinator.records import Records
from lowtide_coordinator.roster import Roster
from lowtide_coordinator.rpc import serve_grpc
from lowtide_coordinator.scheduler import Scheduler


@dataclass(frozen=True, kw_only=True)
class Options:
    state: Path
    listen: Address
    http: Address
    advertise: str | None = None  # the host by which others reach it
    certificates: Path | None = None
    cap: Limit | None = None


@dataclass(frozen=True, kw_only=True)
class Listening:
    desk: Desk
    state: Path
    agents: Address
    url: str


def _make_room() -> None:
    """Each agent takes a file descriptor, and the usual limit is 1,024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (2**16 if most < 0 else most, most))
    allocator.share_one_heap()
    allocator.keep_freed_memory()
    gc.freeze()  # A full collection stops the event loop, so it is spared all that has been imported.


def _from_afar(address: Address, options: Options) -> Address:
    return address._replace(
        host=options.advertise or (socket.gethostname() if address.is_wildcard else address.host)
    )


def _identity(options: Options) -> identity.Identity:
    hosts = [_from_afar(address, options).host for address in (options.listen, options.http)]
    return (
        identity.supplied(options.certificates, hosts[0])
        if options.certificates
        else identity.own(options.state, hosts)
    )


async def _serve_operators(
    stack: AsyncExitStack, desk: Desk, known_as: identity.Identity, options: Options
) -> str:
    admin, metrics = (access.token(options.state / f"{name}.token") for name in ("admin", "metrics"))
    plain = options.http.is_loopback
    guard = access.Guard(app=api.build(desk), admin=admin, metrics=None if plain else metrics)
    bound = await stack.enter_async_context(serve_http(guard, options.http, (known_as.chain, known_as.key)))
    near = bound._replace(host="::1" if ":" in bound.host else "127.0.0.1") if bound.is_wildcard else bound
    far = bound if plain else _from_afar(bound, options)
    stack.enter_context(access.publish(options.state, admin, None if plain else known_as, near=near, far=far))
    return f"{'http' if plain else 'https'}://{far}"


def _hang_up(lobby: Lobby) -> None:
    for session in lobby.sessions.values():
        session.tell(Hangup("redial", "The coordinator is stopping."))


@asynccontextmanager
async def _opened(
    options: Options, watcher: Watcher, ready: Callable[[Listening], None]
) -> AsyncIterator[Scheduler]:
    _make_room()
    async with AsyncExitStack() as stack:
        records = stack.enter_context(closing(Records(options.state)))
        known_as, lobby = _identity(options), Lobby()
        executor = stack.enter_context(ThreadPoolExecutor(1, "run"))
        catalogue, cap = Catalogue(records, options.state), Cap(records, options.cap)
        scheduler = Scheduler(catalogue, Roster(records), cap, executor, watcher)
        bound = await stack.enter_async_context(serve_grpc(scheduler, lobby, known_as, options.listen))
        stack.callback(_hang_up, lobby)
        desk = Desk(scheduler, lobby, known_as, agents := _from_afar(bound, options))
        url = await _serve_operators(stack, desk, known_as, options)
        ready(Listening(desk=desk, state=options.state, agents=agents, url=url))
        yield scheduler


async def serve(options: Options, watcher: Watcher, ready: Callable[[Listening], None]) -> None:
    """Calls `ready` once agents can join."""
    async with _opened(options, watcher, ready) as scheduler:
        await scheduler.work_through_queue()


async def serve_one(
    setup: Setup, options: Options, watcher: Watcher, ready: Callable[[Listening], None]
) -> Summary:
    claim(setup)
    async with _opened(options, watcher, ready) as scheduler:
        run = await scheduler.hold(scheduler.catalogue.add_folder(setup.out), setup)
    if not (run and run.done):
        raise LowtideError(f"The operator stopped the run. To resume, run it again with --out {setup.out}")
    return run.summary
