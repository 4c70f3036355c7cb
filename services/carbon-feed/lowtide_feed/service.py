"""The running feed: a publishing loop, and HTTP beside it."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractAsyncContextManager

from starlette.types import ASGIApp

from lowtide import addresses, files, secret_files
from lowtide.carbon import SourceUnavailable, TraceSource
from lowtide.carbon.redis_layout import LEASE_KEY
from lowtide.errors import LowtideError
from lowtide.serving import Guard, is_token, serve_http, service_app
from lowtide.units import format_time
from lowtide_feed.lease import LEASE_S, AnotherFeed, LeaseNotFree
from lowtide_feed.publisher import Publisher
from lowtide_feed.settings import FeedSettings
from lowtide_feed.status import FeedStatus, metrics

__all__ = ["FeedSettings", "serve"]

_LEASE_POLL_S = 0.1
_log = logging.getLogger(__name__)


def _serving(
    app: ASGIApp, address: addresses.Address, settings: FeedSettings
) -> AbstractAsyncContextManager[addresses.Address]:
    if address.is_loopback:
        return serve_http(app, address, None)
    if not settings.secrets:
        raise LowtideError(
            f"Cannot serve plain HTTP beyond loopback. Use 127.0.0.1:{address.port}, or give --secrets."
        )
    chain, key, path = secret_files.needed(
        settings.secrets, secret_files.CHAIN, secret_files.KEY, secret_files.METRICS
    )
    token = secret_files.read_token(path)
    guard = Guard(app=app, allows=lambda _, __, given: is_token(given, token), needs="the metrics token")
    return serve_http(guard, address, (chain, key))


async def serve(settings: FeedSettings, ready: Callable[[str], None]) -> None:
    """Publish until cancelled. `ready` gets the HTTP address once readers can begin."""
    feed, address = _Feed(settings), addresses.parse(settings.http)
    app = service_app("Lowtide carbon feed", lambda: metrics(feed.status()))

    @app.get("/")
    @app.get("/status")
    async def get_status() -> FeedStatus:
        return feed.status()

    try:
        async with _serving(app, address, settings) as bound, settings.supply.running():
            await feed.start(patient=settings.ready_file is not None)
            ready(f"{'http' if address.is_loopback else 'https'}://{bound}")
            while True:
                files.flag(settings.ready_file, feed.is_publishing)
                await asyncio.sleep(settings.supply.tick_s)
                await feed.tick()
    finally:
        files.flag(settings.ready_file, False)
        await feed.close()


class _Feed:
    def __init__(self, settings: FeedSettings) -> None:
        self._supply = settings.supply
        self._publisher = Publisher(settings)
        # With one thread, closing waits its turn behind a write that cancelling cannot stop.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="feed")
        self._time_s: float | None = None
        self._published_real_s = time.monotonic()
        self._problem: str | None = None
        self._failures = 0

    @property
    def is_publishing(self) -> bool:
        return self._problem is None

    async def start(self, *, patient: bool) -> None:
        """Publish once, after the lease of a killed feed has lapsed. If `patient`, wait for Redis too."""
        give_up_real_s = time.monotonic() + 2 * LEASE_S
        while True:
            try:
                return await self._publish()
            except LeaseNotFree as waiting:
                if time.monotonic() > give_up_real_s:
                    raise LowtideError(
                        f"A lease at {self._publisher.redis_name} never lapsed. Delete {LEASE_KEY} there."
                    ) from None
                self._problem = str(waiting)
                await asyncio.sleep(_LEASE_POLL_S)
            except SourceUnavailable as error:
                if not patient:
                    raise
                if self._problem != (problem := str(error)):
                    _log.warning("%s The feed keeps trying.", problem)
                self._problem, give_up_real_s = problem, time.monotonic() + 3 * LEASE_S
                await asyncio.sleep(1)

    async def tick(self) -> None:
        was_failing = self._problem is not None
        try:
            await self._publish()
        except AnotherFeed:
            raise
        except LowtideError as error:
            self._problem = str(error)
            self._failures += 1
            if not was_failing:
                _log.warning("%s The feed keeps trying.", error)
        else:
            if was_failing:
                _log.warning("Publishing at %s again.", self._publisher.redis_name)

    async def close(self) -> None:
        closed = self._thread.submit(self._publisher.close)
        self._thread.shutdown(wait=False)
        await asyncio.wrap_future(closed)

    def status(self) -> FeedStatus:
        trace, time_s = self._supply.trace, self._time_s
        return FeedStatus(
            state="starting" if time_s is None else "retrying" if self._problem else "publishing",
            problem=self._problem,
            region_problems=dict(self._supply.problems),
            source=trace.name,
            redis=self._publisher.redis_name,
            provenance=trace.provenance,
            speed=self._supply.speed,
            time=None if time_s is None else format_time(time_s),
            time_s=time_s,
            lag_s=time.monotonic() - self._published_real_s,
            past_end=trace.provenance.origin == "replayed" and time_s is not None and time_s >= trace.end_s,
            entries_published=self._publisher.entries_published,
            failures=self._failures,
            readings={} if time_s is None else dict(TraceSource(trace).grid(time_s).readings),
        )

    async def _publish(self) -> None:
        real_s = time.monotonic()
        state = await asyncio.wrap_future(self._thread.submit(self._publisher.publish, real_s))
        self._time_s, self._published_real_s, self._problem = state.time_s, real_s, None
