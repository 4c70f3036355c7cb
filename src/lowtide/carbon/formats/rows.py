"""A table's rows by time and region, and from those the series of any of its columns."""

import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lowtide.carbon import regions
from lowtide.carbon.formats import Hints
from lowtide.carbon.formats.headings import TimeHeading, says_local, time_headings
from lowtide.carbon.formats.numbers import SECONDS, parse_numbers
from lowtide.carbon.formats.table import Column, Table, keyword, quoted
from lowtide.carbon.formats.timestamps import Clock, parse_timestamps
from lowtide.carbon.grid import Floats
from lowtide.carbon.series import Series, usual_step_s
from lowtide.errors import LowtideError
from lowtide.units import HOUR_S

MAX_REGIONS = 10_000
_MAX_REGION_CHARS = 100
_EIA_REGIONS = "balancing authority", "ba code", "region code"
_REGIONS = *_EIA_REGIONS, "region", "zone id", "zone key", "zone", "ba", "grid", "area", "site", "location"

Indices = NDArray[np.intp]


def time_place(cells: Collection[str]) -> int | None:
    return next((heading.place for heading in time_headings([*cells])), None)


def region_place(table: Table) -> int | None:
    return table.place_of(*_REGIONS, "region name", "zone name", "country")


def region_name(text: str) -> str:
    name = unicodedata.normalize("NFC", text).strip().replace("\xa0", " ")
    if not name or len(name) > _MAX_REGION_CHARS or not name.isprintable():
        raise ValueError(f"is not a name. Write 1 to {_MAX_REGION_CHARS} printable characters, like CISO.")
    return regions.canonical(name)


def _time_heading(table: Table) -> tuple[TimeHeading, int | None]:
    """And the place of the time of day, if that has a column of its own."""
    best, *others = time_headings(table.cells)
    date, clock = table.place_of("date", "date utc"), table.place_of("time", "time utc", "utc time")
    if best.place in (date, clock) and None not in (date, clock):
        return TimeHeading(date or 0, best.utc, best.local, best.ending, best.hourly), clock
    if others and others[0].rank == best.rank:
        names = " and ".join(quoted(table.cells[heading.place]) for heading in (best, others[0]))
        raise table.error(f"{names} could each be the time. Keep one column, with the date and time in it.")
    return best, None


def _commonest_spellings(names: list[str], uses: list[int]) -> list[str]:
    """Names that differ only as typing slips do, in letter case, width or a final stop, become one."""
    keys = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names]
    commonest: dict[str, str] = {}
    for _, name, key in sorted((-n, name, key) for n, name, key in zip(uses, names, keys, strict=True)):
        commonest.setdefault(key, name)
    return [commonest[key] for key in keys]


@dataclass(frozen=True)
class Rows:
    columns: dict[int, Column]
    heading: TimeHeading
    times_s: Floats  # NaN where a change of clocks leaves a time in doubt
    steps_s: Floats | None
    region: Column | None
    wanted: Indices

    @classmethod
    def read(cls, table: Table, places: Collection[int], hints: Hints) -> "Rows":
        heading, clock = _time_heading(table)
        if heading.place in places:
            raise table.error(
                f"{quoted(table.cells[heading.place])} cannot hold both times and values. Rename it."
            )
        region, step, fuel = region_place(table), table.place_of("step_s"), table.place_of("fuel_category")
        wanted = {heading.place, clock, region, step, fuel, *places}
        columns = table.columns([place for place in wanted if place is not None])
        stamps = columns[heading.place] if clock is None else columns[heading.place].beside(columns[clock])
        zoned = any(re.fullmatch("timezone|tz|.*offset.*", name) for name in table.keywords)
        local = heading.local or zoned or says_local(table.title)
        reading = Clock(
            zone=None if heading.utc else hints.zone,
            local=local and not heading.utc,
            is_eia=table.place_of(*_EIA_REGIONS) is not None,
        )
        times_s = parse_timestamps(stamps, reading)
        kept = ~np.isnan(times_s)
        if fuel is not None:  # Open Grid Emissions gives a row for each fuel, and one for them all.
            kept &= np.array(columns[fuel].parse(lambda text: keyword(text) == "total"))[columns[fuel].codes]
        steps_s = None if step is None else parse_numbers([columns[step]], SECONDS)[0]
        return cls(
            columns,
            heading,
            times_s,
            steps_s,
            None if region is None else columns[region],
            np.flatnonzero(kept),
        )

    def by_region(self, otherwise: str | None) -> Iterator[tuple[str, Indices]]:
        if (column := self.region) is None:
            if otherwise is None:
                raise LowtideError(
                    f"{self.columns[self.heading.place].path} does not say which region it is for. Add a "
                    "region column, or name it with `lowtide carbon import --region`."
                )
            yield regions.canonical(otherwise), self.wanted
            return
        if len(column.texts) > MAX_REGIONS:
            raise LowtideError(f"{column.path} has more than {MAX_REGIONS} regions. Keep those that you use.")
        spellings = _commonest_spellings(column.parse(region_name), np.bincount(column.codes).tolist())
        names, places = np.unique(spellings, return_inverse=True)
        row_places = places[column.codes[self.wanted]]
        bounds = np.bincount(row_places, minlength=len(names)).cumsum()[:-1]
        groups = np.split(self.wanted[row_places.argsort(kind="stable")], bounds)
        yield from ((name, rows) for name, rows in zip(names.tolist(), groups, strict=False) if len(rows))

    def series(self, rows: Indices, values: Floats, column: Column, longest_s: float = np.inf) -> Series:
        """`values` are those of `rows`. Repeats must agree, except that a value fills a blank."""
        order = np.lexsort((values, self.times_s[rows]))  # NaN sorts last
        rows, values = rows[order], values[order]
        repeats = np.diff(self.times_s[rows], prepend=-np.inf) == 0
        if len(conflicts := np.flatnonzero(repeats[1:] & (np.diff(values) > 0))):
            earlier, later = sorted(rows[conflicts[0] : conflicts[0] + 2])
            raise column.error(
                later,
                f"contradicts {column.cite(earlier)} on line {column.lines[earlier]}, for the same region "
                "and time. Remove one row or, if these are local times, add their UTC offsets.",
            )
        rows, values = rows[~repeats], values[~repeats]
        times_s = self.times_s[rows]
        step_s = min(usual_step_s(times_s), HOUR_S if self.heading.hourly else longest_s)
        steps_s = (
            step_s if self.steps_s is None else np.where(self.steps_s[rows] > 0, self.steps_s[rows], step_s)
        )
        if self.heading.ending:
            times_s = times_s - np.minimum(steps_s, np.diff(times_s, prepend=-np.inf))
        return Series.from_samples(times_s, values, steps_s)
