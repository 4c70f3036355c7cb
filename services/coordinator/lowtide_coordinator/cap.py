"""A cap on the grams of all of a coordinator's runs in each calendar period, by its own clock.

Each run has one row, which spreads its ledger's total over the days when that grew. The row follows the
total, and is never added to. So after a crash it is simply put right, and no gram counts twice.
"""

import math
import time
from collections.abc import Callable

from pydantic import BaseModel

from lowtide.engine import Room, Wait
from lowtide.units import calendar_span_s, format_grams, format_time, parse_cap
from lowtide_coordinator.records import Records, Table

# With no cap, the count is kept only for one that may be set later. That is not worth a sync each round.
UNCAPPED_SAVE_S = 60.0


class Limit(BaseModel):
    grams: float | None = None
    period: str = "month"

    @classmethod
    def parse(cls, text: str) -> "Limit":
        if text.strip().lower() == "none":
            return cls()
        grams, period = parse_cap(text)
        return cls(grams=grams, period=period)


class CapStatus(BaseModel):
    grams: float
    period: str
    used_g: float  # settled and reserved
    renews: str


class _Spending(BaseModel):
    by_day_g: dict[int, float] = {}  # each day's first second


class Cap:
    def __init__(self, records: Records, limit: Limit | None, clock: Callable[[], float] = time.time) -> None:
        """With no `limit`, the last one stands."""
        limits = Table(records, "cap", Limit)
        self._limit = limits.put("", limit) if limit else limits.get("") or Limit()
        self._runs, self._clock = Table(records, "spending", _Spending), clock
        self._saved_s = -math.inf

    def tally(self, run_id: str, charged_g: float, *, closing: bool = False) -> None:
        """Call before any job that `charged_g` includes is sent."""
        by_day_g = dict((self._runs.get(run_id) or _Spending()).by_day_g)
        change_g = charged_g - math.fsum(by_day_g.values())
        due = closing or self._limit.grams is not None or time.monotonic() > self._saved_s + UNCAPPED_SAVE_S
        if due and abs(change_g) > 1e-12 * charged_g:
            # What a reservation gives back belongs to the day when it was made.
            day = max(by_day_g) if change_g < 0 else int(calendar_span_s(self._clock(), "day")[0])
            by_day_g[day] = by_day_g.get(day, 0.0) + change_g
            self._runs.put(run_id, _Spending(by_day_g=by_day_g))
            self._saved_s = time.monotonic()

    def status(self) -> CapStatus | None:
        if self._limit.grams is None:
            return None
        start_s, end_s = calendar_span_s(self._clock(), self._limit.period)
        days = (day for run in self._runs.copy().values() for day in run.by_day_g.items())
        # Later days count too, so a clock that jumps back renews nothing.
        used_g = math.fsum(grams for day, grams in days if day >= start_s)
        return CapStatus(**self._limit.model_dump(), used_g=used_g, renews=format_time(end_s))

    def room(self) -> Room | None:
        if not (cap := self.status()):
            return None
        reason = f"the cap of {format_grams(cap.grams)}/{cap.period} to renew"
        if cap.used_g < cap.grams / 2:
            reason = f"a higher cap than {format_grams(cap.grams)}/{cap.period}, or cleaner power"
        wait = Wait(reason, calendar_span_s(self._clock(), cap.period)[1], grid_time=False)
        return Room(left_g=max(0.0, cap.grams - cap.used_g), cap_g=cap.grams, wait=wait)
