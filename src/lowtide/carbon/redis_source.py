"""Carbon data that a feed publishes in Redis. The feed owns grid time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from lowtide.carbon.grid import Grid
from lowtide.carbon.redis_layout import (
    KEPT_S,
    LEASE_KEY,
    STATE_KEY,
    Entry,
    FeedState,
    decode_entry,
    entry_id,
    parse_state,
    stream_key,
)
from lowtide.carbon.redis_link import RedisLink
from lowtide.carbon.series import NOTHING, Series, grid_at
from lowtide.carbon.source import SourceUnavailable


@dataclass(frozen=True)
class _Copy:
    """The streams as last read. It is replaced whole, so threads may share a source."""

    state: FeedState
    series: Mapping[str, Series]

    def leads_to(self, state: FeedState) -> bool:
        same = (state.generation, state.regions) == (self.state.generation, self.state.regions)
        return same and state.time_s >= self.state.time_s


class RedisSource:
    """Keeps a copy of the streams, so that a round fetches only what is new."""

    def __init__(self, url: str) -> None:
        self._link = RedisLink(url)
        self._copy: _Copy | None = None
        self.name = self._link.name

    def regions(self) -> list[str]:
        return sorted(self._state().regions)

    def start_s(self, wanted_s: float | None) -> None:
        return None

    def now(self) -> float:
        return self._state().time_s

    def grid(self, time_s: float) -> Grid:
        copy = self._copy = (self._copy and self._extend(self._copy)) or self._read_all()
        forecasts = {region: np.array(rows) for region, rows in copy.state.forecasts.items()}
        return replace(
            grid_at(time_s, copy.series, copy.state.provenance), forecasts=forecasts, source=copy.state.source
        )

    def close(self) -> None:
        self._link.close()

    def _state(self) -> FeedState:
        return self._read({})[0]

    def _read_all(self) -> _Copy:
        state = self._state()
        if copy := self._extend(_Copy(state, dict.fromkeys(state.regions, NOTHING))):
            return copy
        raise SourceUnavailable(f"The feed at {self.name} is starting over.")

    def _extend(self, copy: _Copy) -> _Copy | None:
        """The copy brought up to date, or None if the feed has started over since."""
        state, news = self._read(copy.series)
        if not copy.leads_to(state):
            return None
        series = {
            region: _joined(old, entries).recent(state.time_s, KEPT_S)
            for (region, old), entries in zip(copy.series.items(), news, strict=True)
        }
        return _Copy(state, series)

    def _read(self, held: Mapping[str, Series]) -> tuple[FeedState, list[list[Entry]]]:
        """The feed's state and the entries that follow those held, all from one instant."""
        with self._link.pipeline() as pipeline:
            pipeline.mget(LEASE_KEY, STATE_KEY)
            for region, series in held.items():
                pipeline.xrange(stream_key(region), entry_id(series.starts_s[-1], 1) if len(series) else "-")
            (lease, state), *news = pipeline.execute()
        if lease is None or state is None:
            raise SourceUnavailable(f"No carbon feed is publishing at {self.name}. Start `lowtide feed`.")
        return parse_state(state, self.name), news


def _joined(series: Series, entries: list[Entry]) -> Series:
    if not entries:
        return series
    return Series.from_rows(np.vstack([series.rows(), [decode_entry(entry) for entry in entries]]))
