"""A trace replayed at any speed, which goes on from where the last feed of it stopped. No I/O."""

import hashlib
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext

from lowtide.carbon import Trace
from lowtide.carbon.redis_layout import FeedState
from lowtide.carbon.series import Series
from lowtide.errors import LowtideError
from lowtide.units import parse_time

MAX_SPEED = 1_000_000
# The clock goes on past the trace, but must stay a date that can be printed.
_LAST_TIME_S = parse_time("9000-01-01")


class Replay:
    tick_s = 0.1

    def __init__(self, trace: Trace, speed: float, start_s: float | None) -> None:
        if not 0 < speed <= MAX_SPEED:
            raise LowtideError(
                f"The speed is in grid seconds per real second, above 0 and at most {MAX_SPEED}. "
                f"It cannot be {speed:g}."
            )
        if start_s is not None:
            trace.check_start(start_s)
        self.trace, self.speed, self.digest, self._wanted_s = trace, speed, _digest(trace), start_s
        self.forecasts: Mapping[str, Series] = {}
        self.problems: Mapping[str, str] = {}
        self._begun: tuple[float, float, float] | None = None

    def clock(self, found: FeedState | None, real_s: float) -> tuple[float, float]:
        start_s, from_s, from_real_s = self._begun = self._begun or (*self._begin(found), real_s)
        return start_s, min(from_s + (real_s - from_real_s) * self.speed, _LAST_TIME_S)

    def running(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def _begin(self, found: FeedState | None) -> tuple[float, float]:
        if found and found.digest == self.digest and self._wanted_s in (None, found.start_s):
            return found.start_s, found.time_s
        start_s = self.trace.default_start_s if self._wanted_s is None else self._wanted_s
        return start_s, start_s


def _digest(trace: Trace) -> str:
    """Names a trace by what it says, whatever its file is called or how that was saved."""
    hasher = hashlib.sha256(str(trace.provenance).encode())
    for region, series in sorted(trace.series.items()):
        hasher.update(f"\n{region}\n{len(series)}\n".encode())
        hasher.update(series.rows().astype("<f8").tobytes())
    return hasher.hexdigest()
