"""A provider's figures as they come. A region that it stops answering for soon becomes unknown."""

import asyncio
import hashlib
import logging
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import numpy as np

from lowtide.carbon import Trace, regions
from lowtide.carbon.redis_layout import KEPT_S, FeedState
from lowtide.carbon.series import NOTHING, Series
from lowtide.errors import LowtideError
from lowtide.units import HOUR_S, WEEK_S
from lowtide_feed.providers import Provider
from lowtide_feed.web import Denied, Unavailable

POLL_S = 300.0
FIRST_RETRY_S = 20.0
# Providers publish late, so a value outlasts its own step by this much, unless the next one comes.
GRACE_S = 1800.0
_FORECAST_HOURS = 26

_log = logging.getLogger(__name__)


def _extended(held: Series, new: Series, now_s: float) -> Series:
    """A value that has been published may have priced a job, so a revision of it is ignored."""
    fresh = (new.starts_s > held.starts_s.max(initial=-np.inf)) & (new.starts_s <= now_s)
    rows = new.rows()[fresh] + np.array([0, GRACE_S, 0])
    return Series.from_rows(np.vstack([held.rows(), rows])).recent(now_s, KEPT_S)


def _by_the_hour(forecast: Series, now_s: float) -> Series:
    hours = (forecast.starts_s // HOUR_S - now_s // HOUR_S).astype(int)
    wanted = (hours >= 0) & (hours < _FORECAST_HOURS)
    counts = np.bincount(hours[wanted])
    totals, filled = np.bincount(hours[wanted], forecast.gco2_per_kwh[wanted]), np.flatnonzero(counts)
    starts_s = (now_s // HOUR_S + filled) * HOUR_S
    return Series(starts_s, starts_s + HOUR_S, totals[filled] / counts[filled])


class Live:
    """Its mappings are replaced whole, since the publisher reads them from another thread."""

    speed, tick_s = 1.0, 1.0

    def __init__(self, provider: Provider, names: Sequence[str]) -> None:
        if not names:
            raise LowtideError("Name each of your sites' grids with --region.")
        self._provider = provider
        self._asked = {regions.canonical(region): region for region in map(provider.region, names)}
        self._series = dict.fromkeys(self._asked, NOTHING)
        self.forecasts: dict[str, Series] = {}
        self.problems: dict[str, str] = {}
        self._polling: asyncio.Task[None] | None = None

    @property
    def trace(self) -> Trace:
        return Trace(self._provider.service.name, self._series, self._provider.provenance)

    @property
    def digest(self) -> str:
        return hashlib.sha256(f"{self.trace.name}: {self.trace.provenance}".encode()).hexdigest()

    def clock(self, found: FeedState | None, real_s: float) -> tuple[float, float]:
        if self._polling and self._polling.done():
            self._polling.result()  # A feed that has stopped asking must not go on as if it had not.
        return 0.0, time.time()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """A refusal of the first request is a mistake in the set-up. Any later one may pass."""
        try:
            for region in self._asked:
                if isinstance(error := await self._poll(region), Denied):
                    raise LowtideError(self.problems[region]) from error
            polling = self._polling = asyncio.create_task(self._keep_polling())
            try:
                yield
            finally:
                while polling.cancel():  # One that comes just as a connection opens can be lost.
                    await asyncio.wait([polling], timeout=0.1)
        finally:
            await self._provider.service.close()

    async def _keep_polling(self) -> None:
        due_s, pause_s = time.monotonic() + POLL_S, FIRST_RETRY_S
        while True:
            await asyncio.sleep(min(due_s - time.monotonic(), pause_s if self.problems else POLL_S))
            if all_due := time.monotonic() >= due_s:
                due_s = time.monotonic() + POLL_S
            for region in [*self._asked] if all_due else [*self.problems]:
                await self._poll(region)
            pause_s = min(2 * pause_s, POLL_S) if self.problems else FIRST_RETRY_S

    async def _poll(self, region: str) -> LowtideError | None:
        held, now_s = self._series[region], time.time()
        since_s = held.starts_s.max(initial=now_s - WEEK_S)
        try:
            values, forecast = await self._provider.ask(self._asked[region], since_s, now_s)
        except (Denied, Unavailable) as error:
            advice = f" {self._provider.advice}" if isinstance(error, Denied) else ""
            if region not in self.problems and (len(held) or not advice):
                _log.warning("%s: %s%s The feed keeps trying.", region, error, advice)
            self.problems = self.problems | {region: f"{self._asked[region]}: {error}{advice}"}
            return error
        self._series = self._series | {region: _extended(held, values, time.time())}
        self.forecasts = self.forecasts | {region: _by_the_hour(forecast, now_s)}
        self.problems = {name: text for name, text in self.problems.items() if name != region}
        return None
