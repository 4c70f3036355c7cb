"""One region's intensities over time, and the one way that any source turns them into a Grid."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from lowtide.carbon.grid import Floats, Grid, Provenance, Reading, unknown_price
from lowtide.units import HOUR_S, WEEK_S


@dataclass(frozen=True, eq=False)
class Series:
    """Known values in time order. Each holds from its start until, but not at, its end."""

    starts_s: Floats
    ends_s: Floats
    gco2_per_kwh: Floats

    @classmethod
    def from_samples(
        cls, times_s: Floats, gco2_per_kwh: Floats, steps_s: Floats | float | None = None
    ) -> "Series":
        """Hold each sample for its step, or the usual one. Times must rise, and NaN marks a gap."""
        steps_s = usual_step_s(times_s) if steps_s is None else steps_s
        ends_s = np.minimum(times_s + steps_s, np.append(times_s[1:], np.inf))
        known = ~np.isnan(gco2_per_kwh)
        return cls(times_s[known], ends_s[known], gco2_per_kwh[known])

    @classmethod
    def from_rows(cls, rows: Floats) -> "Series":
        return cls(*np.ascontiguousarray(rows.reshape(-1, 3).T))

    def rows(self) -> Floats:
        """A row of start, end and intensity for each value."""
        return np.column_stack([self.starts_s, self.ends_s, self.gco2_per_kwh])

    def __len__(self) -> int:
        return len(self.starts_s)

    def at(self, time_s: float) -> float | None:
        index = self._count_until(time_s) - 1
        return float(self.gco2_per_kwh[index]) if self._holds(index, time_s) else None

    def recent(self, time_s: float, span_s: float) -> "Series":
        """The values that began in the span up to `time_s`, and the one that holds then, however old."""
        first, stop = self._count_until(time_s - span_s), self._count_until(time_s)
        if first == stop and self._holds(stop - 1, time_s):
            first -= 1
        return Series(self.starts_s[first:stop], self.ends_s[first:stop], self.gco2_per_kwh[first:stop])

    def integral(self, times_s: Floats) -> Floats:
        """Of its values over time, from its start up to each of `times_s`."""
        if not len(self):
            return np.zeros(len(times_s))
        parts = self.gco2_per_kwh * (self.ends_s - self.starts_s)
        sums = np.append(0.0, parts.cumsum())
        edges_s, at_edges = (
            np.column_stack([self.starts_s, self.ends_s]),
            np.column_stack([sums[:-1], sums[1:]]),
        )
        return np.asarray(np.interp(times_s, edges_s.ravel(), at_edges.ravel()))

    def means(self, edges_s: Floats) -> Floats:
        """Between each edge and the next, or NaN where it has no value."""
        known_s = np.diff(replace(self, gco2_per_kwh=np.ones(len(self))).integral(edges_s))
        means: Floats = np.diff(self.integral(edges_s)) / np.where(known_s > 1e-3, known_s, np.nan)
        return means

    def gaps(self) -> Floats:
        """A row of start and end for each stretch between two values."""
        between = np.column_stack([self.ends_s[:-1], self.starts_s[1:]])
        return between[between[:, 0] < between[:, 1]]

    def _count_until(self, time_s: float) -> int:
        return int(self.starts_s.searchsorted(time_s, side="right"))

    def _holds(self, index: int, time_s: float) -> bool:
        return index >= 0 and bool(time_s < self.ends_s[index])


NOTHING = Series.from_rows(np.empty(0))


def usual_step_s(times_s: Floats) -> float:
    """The commonest spacing. A tie goes to the shortest, which leaves a gap where there is doubt."""
    steps_s, counts = np.unique(np.diff(times_s), return_counts=True)
    return float(steps_s[counts.argmax()]) if len(steps_s) else HOUR_S


def grid_at(time_s: float, series: Mapping[str, Series], provenance: Provenance) -> Grid:
    """The grid as it was known at `time_s`."""
    current = {region: values.at(time_s) for region, values in series.items()}
    price = unknown_price(value for value in current.values() if value is not None)
    past = {region: values.recent(time_s, WEEK_S) for region, values in series.items()}
    readings = {region: _reading(current[region], past[region].gco2_per_kwh, price) for region in series}
    weeks = {region: (week.starts_s, week.gco2_per_kwh) for region, week in past.items()}
    return Grid(time_s, readings, provenance, weeks)


def _reading(current: float | None, week: Floats, price_if_unknown: float) -> Reading:
    if not len(week):
        return Reading(price_if_unknown, known=False)
    low, high = float(week.min()), float(week.max())
    mean = min(max(float(week.sum()) / len(week), low), high)  # rounding can push it just outside
    if current is None:
        # A very dirty region must not get cheaper by going silent.
        return Reading(max(price_if_unknown, high), False, mean, low, high)
    return Reading(current, True, mean, low, high)
