"""A CSV file of intensities, long or with a column for each region, or one of generation by fuel."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, get_args

import numpy as np

from lowtide.carbon import regions
from lowtide.carbon.formats import Hints, fuel_mix, headings
from lowtide.carbon.formats.headings import ValueHeading
from lowtide.carbon.formats.numbers import MEGAWATTS, parse_numbers
from lowtide.carbon.formats.publishers import Publisher, publisher_of
from lowtide.carbon.formats.rows import Indices, Rows, region_name, region_place, time_place
from lowtide.carbon.formats.table import Column, Table, find_table, keyword, open_text, quoted
from lowtide.carbon.formats.units import UNIT_HEADINGS, intensities, unknown_unit
from lowtide.carbon.grid import Floats, Provenance, Scope, Signal
from lowtide.carbon.series import Series
from lowtide.carbon.trace import Trace
from lowtide.errors import LowtideError

_ABOUT_VALUES = *UNIT_HEADINGS, "signal", "scope", "utc offset", "curtailed_mw", "step_s", "time zone", "tz"
_COUNTS = "id", "index", "row", "unnamed: 0", "year", "month", "day"
_MOST_OFFSET_H = 14

Kind = TypeVar("Kind", bound=str)


def read_table(path: Path, hints: Hints) -> Trace:
    with open_text(path) as file:
        table = find_table(path, file, time_place)
        table = replace(table, countries=headings.country_places(table.cells))
        found = [one for at, cell in enumerate(table.cells) if (one := headings.intensity_heading(at, cell))]
        if not found and (factors := fuel_mix.fuel_places(table)):
            return _from_fuels(table, factors, hints)
        return _from_intensities(table, _chosen(table, found), hints)


def _from_fuels(table: Table, factors: dict[int, float], hints: Hints) -> Trace:
    place = table.place_of("Net Generation (MW) (Adjusted)", "Net Generation (MW)")
    rows = Rows.read(table, places := [*factors, *([] if place is None else [place])], hints)
    columns = [rows.columns[place] for place in places]
    megawatts = parse_numbers(columns, MEGAWATTS)
    net = np.full(len(rows.times_s), np.nan) if place is None else megawatts.pop()
    series = {}
    for region, own in rows.by_region(hints.region or publisher_of(table).region):
        values = fuel_mix.intensities(rows.times_s[own], [fuel[own] for fuel in megawatts], factors, net[own])
        series[region] = rows.series(own, values, columns[0])
    return Trace(table.path.name, series, Provenance("replayed", "average", "direct"))


def _no_intensity(table: Table, place: int | None = None) -> LowtideError:
    others = [cell for cell in table.cells if headings.is_other_quantity(cell)]
    named = others if place is None else [table.cells[place]]
    has = f"it has {quoted(named[0])}, but " if named else "it has "
    return table.error(
        f"{has}no carbon intensity and no generation by fuel to work one out from. "
        "Download one of those, or name the column gco2_per_kwh."
    )


def _chosen(table: Table, found: list[ValueHeading]) -> list[ValueHeading]:
    """The best column of intensities, or one for each region, whose `rest` is then its name."""
    best = [one for one in found if one.rank == min(one.rank for one in found)]
    named = len(best) > 1 or any(regions.authority(one.rest) for one in best)
    if region_place(table) is not None or (best and not named):
        if not best:
            raise _no_intensity(table)
        if len(best) > 1:
            both = " and ".join(quoted(table.cells[one.place]) for one in best[:2])
            raise table.error(f"{both} could each be the intensity. Keep one.")
        if best[0].rest and not best[0].grams_per_unit:
            raise unknown_unit(table, best[0])
        return [replace(best[0], rest="")]
    times = [heading.place for heading in headings.time_headings(table.cells)]
    used = {*times, *(one.place for one in found), *map(table.place_of, _ABOUT_VALUES + _COUNTS)}
    wide = best + [
        ValueHeading(at, rest=cell) for at, cell in enumerate(table.cells) if cell.strip() and at not in used
    ]
    for one in wide:
        if headings.is_other_quantity(one.rest):
            raise unknown_unit(table, one) if one in best else _no_intensity(table, one.place)
    if not wide:
        raise _no_intensity(table)
    if len({(one.grams_per_unit is None, one.signal, one.scope) for one in wide}) > 1:
        raise table.error(
            "only some columns say their unit or kind. Say the same in all, or remove the others."
        )
    return [replace(one, rest=_column_region(table, one)) for one in wide]


def _column_region(table: Table, heading: ValueHeading) -> str:
    try:
        return region_name(heading.rest)
    except ValueError:
        raise table.error(
            f"{quoted(table.cells[heading.place])} names no region. Keep one such column."
        ) from None


def _is_remark(table: Table, heading: ValueHeading, column: Column) -> bool:
    """Among columns for regions, one of words alone."""
    texts = "".join(column.texts)
    named = heading.rank or heading.place in table.countries
    return not named and bool(texts.strip()) and not re.search(r"\d", texts)


def _check_country(table: Table, heading: ValueHeading, values: Floats) -> None:
    """Row numbers or offsets from UTC would make it the greenest grid of all."""
    if heading.place not in table.countries or not len(rows := np.flatnonzero(~np.isnan(values))):
        return
    counts = len(rows) > 1 and not np.ptp(values[rows] - rows)
    if counts or np.median(values[rows]) <= _MOST_OFFSET_H:
        raise table.error(
            f"{heading.rest} is taken for a country, but has no such values. Remove or rename it."
        )


def _kind(column: Column, rows: Indices, kinds: tuple[Kind, ...], headed: Kind | None) -> Kind:
    """The one kind that all of `rows` state, and that their heading must not contradict."""
    names = [keyword(kind) for kind in kinds]

    def place(text: str) -> int:
        if (name := keyword(text) or "unstated") not in names:
            raise ValueError(f"is not known. Write one of: {', '.join(kinds)}.")
        return names.index(name)

    places = np.array(column.parse(place))[column.codes[rows]]
    if len(others := rows[places != places[0]]):
        first = f"{column.cite(rows[0])} on line {column.lines[rows[0]]}"
        raise column.error(others[0], f"differs from {first}. Kinds cannot be mixed: keep one in a file.")
    kind = kinds[int(places[0])]
    if headed and kind not in (headed, "unstated"):
        raise column.error(rows[0], f"contradicts the heading, which says {headed}. Correct one of them.")
    return headed or kind


def _provenance(
    table: Table, rows: Rows, known: Indices, said: ValueHeading, publisher: Publisher
) -> Provenance:
    signal, scope = said.signal or publisher.signal, said.scope or publisher.scope
    if len(known) and (place := table.place_of("signal")) is not None:
        signal = _kind(rows.columns[place], known, get_args(Signal), said.signal)
    if len(known) and (place := table.place_of("scope")) is not None:
        scope = _kind(rows.columns[place], known, get_args(Scope), said.scope)
    return Provenance("replayed", signal, scope)


def _from_intensities(table: Table, chosen: Sequence[ValueHeading], hints: Hints) -> Trace:
    publisher, about = publisher_of(table), [table.place_of(name) for name in _ABOUT_VALUES]
    rows = Rows.read(table, [*(one.place for one in chosen), *(at for at in about if at is not None)], hints)
    chosen = [one for one in chosen if not _is_remark(table, one, rows.columns[one.place])] or chosen
    values = intensities(table, rows, chosen, publisher, hints)
    for heading, column in zip(chosen, values, strict=True):
        _check_country(table, heading, column)
    if (place := table.place_of("curtailed_mw")) is not None:
        # Power that would be thrown away emits nothing more for being used.
        curtailed = parse_numbers([rows.columns[place]], MEGAWATTS)[0] > 0
        values = [np.where(curtailed, 0.0, column) for column in values]
    series: dict[str, Series] = {}
    # A publisher's own word stands. A plain table's name is only a guess.
    named = (publisher.signal != "unstated" and publisher.region) or hints.region or publisher.region
    for heading, column in zip(chosen, values, strict=True):
        for region, own in rows.by_region(heading.rest or named):
            if region in series:
                raise table.error(f"two columns are for {region}. Keep one.")
            series[region] = rows.series(own, column[own], rows.columns[heading.place])
    known = np.flatnonzero(~np.isnan(np.array(values)).all(0))
    return Trace(table.path.name, series, _provenance(table, rows, known, chosen[0], publisher))
