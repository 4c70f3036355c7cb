"""Puts the coordinator together, and runs it: for good, or until its one run ends."""

import asyncio
import gc
import resource
import socket
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from lowtide import allocator, secret_files
from lowtide.addresses import Address
from lowtide.errors import LowtideError
from lowtide.preparation import Setup
from lowtide.report.summary import Summary
from lowtide.run import claim
from lowtide.serving import Guard, serve_http
from lowtide.status import Watcher
from lowtide_coordinator import access, api, identity
from lowtide_coordinator.board import Board
from lowtide_coordinator.cap import Cap, Limit
from lowtide_coordinator.catalogue import Catalogue, Submission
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
    forwarded: Address | None = None
    secrets: Path | None = None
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
        identity.supplied(options.secrets, hosts[0])
        if options.secrets
        else identity.own(options.state, hosts)
    )


def _supplied(options: Options, name: str) -> str | None:
    path = options.secrets and options.secrets / name
    return secret_files.read_token(path) if path and path.exists() else None


def _token(options: Options, name: str) -> str:
    return _supplied(options, name) or secret_files.own_token(options.state / name)


async def _serve_operators(
    stack: AsyncExitStack, desk: Desk, board: Board, known_as: identity.Identity, options: Options
) -> str:
    admin, metrics = _token(options, secret_files.ADMIN), _token(options, secret_files.METRICS)
    app = api.build(desk, board, admin)

    async def serve_at(address: Address, *, plain: bool) -> Address:
        tokens = access.Tokens(admin=admin, metrics=None if address.is_loopback else metrics)
        guard = Guard(app=app, allows=tokens.allow, needs="the coordinator's admin credential")
        tls = None if plain else (known_as.chain, known_as.key)
        return await stack.enter_async_context(serve_http(guard, address, tls))

    if options.forwarded:
        await serve_at(options.forwarded, plain=True)
    bound = await serve_at(options.http, plain=(plain := options.http.is_loopback))
    near = bound._replace(host="::1" if ":" in bound.host else "127.0.0.1") if bound.is_wildcard else bound
    far = bound if plain else _from_afar(bound, options)
    stack.enter_context(access.publish(options.state, admin, None if plain else known_as, near=near, far=far))
    return f"{'http' if plain else 'https'}://{far}"


def _roster(records: Records, options: Options, watcher: Watcher) -> Roster:
    roster, secret = Roster(records), _supplied(options, secret_files.JOIN)
    if not roster.stand_open(secret) and secret:
        watcher.note(
            "This join.token has been voided, so it enrols no more agents. Replace it with a new one."
        )
    return roster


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
        scheduler = Scheduler(catalogue, _roster(records, options, watcher), cap, executor, watcher)
        bound = await stack.enter_async_context(serve_grpc(scheduler, lobby, known_as, options.listen))
        stack.callback(_hang_up, lobby)
        desk = Desk(scheduler, lobby, known_as, agents := _from_afar(bound, options))
        url = await _serve_operators(stack, desk, Board(desk, scheduler), known_as, options)
        ready(Listening(desk=desk, state=options.state, agents=agents, url=url))
        yield scheduler


async def serve(
    options: Options, watcher: Watcher, ready: Callable[[Listening], None], first: Submission | None = None
) -> None:
    """Calls `ready` once agents can join. `first` is queued if the coordinator has never had a run."""
    async with _opened(options, watcher, ready) as scheduler:
        if first and not scheduler.catalogue.all():
            try:
                scheduler.catalogue.add(await asyncio.to_thread(first.checked))
            except LowtideError as error:
                watcher.note(f"The first run is not queued. {error}")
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
