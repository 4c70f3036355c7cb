"""What a feed is asked to do, and what it needs of the thing that it publishes."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from lowtide.carbon import Trace
from lowtide.carbon.redis_layout import FeedState
from lowtide.carbon.series import Series


class Supply(Protocol):
    speed: float  # grid seconds per real second
    tick_s: float  # between publications

    @property
    def trace(self) -> Trace: ...

    @property
    def digest(self) -> str:
        """A feed goes on with the streams that it finds only if this is the same."""

    @property
    def forecasts(self) -> Mapping[str, Series]: ...

    @property
    def problems(self) -> Mapping[str, str]:
        """Why a region is getting no new values."""

    def clock(self, found: FeedState | None, real_s: float) -> tuple[float, float]:
        """The grid time of its start, and that when the monotonic clock shows `real_s`."""

    def running(self) -> AbstractAsyncContextManager[None]: ...


@dataclass(frozen=True, kw_only=True)
class FeedSettings:
    supply: Supply
    redis_url: str = field(repr=False)  # may hold a password
    http: str
    secrets: Path | None = None
    ready_file: Path | None = None
