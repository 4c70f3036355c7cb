"""Bringing Redis up to a supply's clock, one transaction at a time.

Each transaction starts from what Redis holds, not from what was last sent. So a repeat adds nothing, and
the same code fills a Redis that is new, came back empty or came back from an old snapshot.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast
from uuid import uuid4

from redis.client import Pipeline

from lowtide.carbon import Trace
from lowtide.carbon.redis_layout import (
    KEPT_S,
    LEASE_KEY,
    STATE_KEY,
    STREAM_PREFIX,
    FeedState,
    decode_entry,
    encode_entry,
    entry_id,
    parse_state,
    stream_key,
)
from lowtide.carbon.redis_link import RedisLink
from lowtide.carbon.series import Series
from lowtide.errors import LowtideError
from lowtide.units import WEEK_S
from lowtide_feed.lease import Lease
from lowtide_feed.settings import FeedSettings


class Publisher:
    """Blocks on Redis. Call it from one thread at a time."""

    def __init__(self, settings: FeedSettings) -> None:
        self._supply = settings.supply
        self._link = RedisLink(settings.redis_url)
        self._lease = Lease(self._link.name)
        self._has_tried = False
        self.redis_name = self._link.name
        self.entries_published = 0

    def publish(self, real_s: float) -> FeedState:
        """Publish all that is due when the monotonic clock shows `real_s`."""
        with self._watching() as (pipeline, lease_text, state_text):
            self._lease.check(lease_text)
            found, trace, self._has_tried = self._parsed(state_text), self._supply.trace, True
            state = self._next_state(found, trace, real_s)
            goes_on = found is not None and found.generation == state.generation
            held_s = self._latest_starts_s(state.regions) if goes_on else {}
            stale = [] if goes_on else list(pipeline.scan_iter(STREAM_PREFIX + "*", count=10_000))
            pipeline.multi()
            for key in stale:
                pipeline.delete(key)
            added = sum(
                _add(pipeline, r, series, held_s.get(r, -1.0), state) for r, series in trace.series.items()
            )
            pipeline.set(STATE_KEY, state.model_dump_json())
            self._lease.renew(pipeline)
            pipeline.execute()
        self.entries_published += added
        return state

    def close(self) -> None:
        """Give up the lease, so that readers and the next feed need not wait for it to lapse."""
        if self._has_tried:
            with suppress(LowtideError), self._watching() as (pipeline, lease_text, _):
                if self._lease.is_mine(lease_text):
                    pipeline.multi()
                    pipeline.delete(LEASE_KEY)
                    pipeline.execute()
        self._link.close()

    @contextmanager
    def _watching(self) -> Iterator[tuple[Pipeline, str | None, str | None]]:
        """The lease, the state, and a transaction that fails if another feed publishes first."""
        with self._link.pipeline() as pipeline:
            pipeline.watch(STATE_KEY)  # type: ignore[no-untyped-call]
            lease_text, state_text = cast("list[str | None]", pipeline.mget(LEASE_KEY, STATE_KEY))
            yield pipeline, lease_text, state_text

    def _parsed(self, state_text: str | None) -> FeedState | None:
        """None also for what another version left: with its feed gone, that is simply replaced."""
        with suppress(LowtideError):
            return parse_state(state_text or "", self.redis_name)
        return None

    def _next_state(self, found: FeedState | None, trace: Trace, real_s: float) -> FeedState:
        (start_s, time_s), digest = self._supply.clock(found, real_s), self._supply.digest
        same = found and (found.digest, found.start_s) == (digest, start_s) and found.time_s <= time_s
        return FeedState(
            source=Path(self._supply.trace.name).name,
            time_s=time_s,
            regions=sorted(trace.series),
            provenance=trace.provenance,
            generation=found.generation if found and same else uuid4().hex,
            digest=digest,
            start_s=start_s,
            forecasts={region: series.rows().tolist() for region, series in self._supply.forecasts.items()},
        )

    def _latest_starts_s(self, regions: list[str]) -> dict[str, float]:
        with self._link.pipeline() as pipeline:
            for region in regions:
                pipeline.xrevrange(stream_key(region), count=1)
            latest = zip(regions, pipeline.execute(), strict=True)
        return {region: decode_entry(entries[0])[0] for region, entries in latest if entries}


def _add(pipeline: Pipeline, region: str, series: Series, held_s: float, state: FeedState) -> int:
    """Queue the values that follow `held_s`, and count them. A stream begins a week before the start."""
    due = series.recent(state.time_s, min(KEPT_S, state.time_s - state.start_s + WEEK_S))
    rows = due.rows()[due.starts_s > held_s].tolist()
    for row in rows:
        name, fields = encode_entry(*row)
        pipeline.xadd(stream_key(region), fields, id=name)
    if rows:
        oldest = entry_id(min(due.starts_s[0], state.time_s - KEPT_S + 1))
        pipeline.xtrim(stream_key(region), minid=oldest, approximate=False)
    return len(rows)
