"""Times when a grid throws renewable power away. Using that power emits nothing more."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from lowtide.carbon import regions
from lowtide.carbon.formats import Hints
from lowtide.carbon.formats.headings import is_curtailment
from lowtide.carbon.formats.numbers import MEGAWATTS, parse_numbers
from lowtide.carbon.formats.rows import Rows, time_place
from lowtide.carbon.formats.table import find_table, open_text
from lowtide.carbon.series import Series
from lowtide.carbon.trace import Trace
from lowtide.errors import LowtideError
from lowtide.units import HOUR_S, format_time


def _read(path: Path, hints: Hints, otherwise: str | None) -> Mapping[str, Series]:
    """Megawatts, for the longest step that divides the hour and fits every time, as many list only some."""
    with open_text(path) as file:
        table = find_table(path, file, time_place)
        if not (places := [place for place, name in enumerate(table.cells) if is_curtailment(name)]):
            raise table.error("it has no column of curtailed power. Name that column curtailed_mw.")
        rows = Rows.read(table, places, hints)
    columns = [rows.columns[place] for place in places]
    megawatts = np.nansum(parse_numbers(columns, MEGAWATTS), axis=0)
    step_s = float(np.gcd.reduce(rows.times_s[rows.wanted].astype(np.int64), initial=int(HOUR_S)))
    return {
        region: rows.series(own, megawatts[own], columns[0], step_s)
        for region, own in rows.by_region(otherwise)
    }


def _cleaned(series: Series, curtailed: Series) -> Series:
    """Each value, for the share of its time that had no curtailment."""
    marked = replace(curtailed, gco2_per_kwh=(curtailed.gco2_per_kwh > 0).astype(np.float64))
    shared_s = marked.integral(series.ends_s) - marked.integral(series.starts_s)
    share = np.round(shared_s / (series.ends_s - series.starts_s), 9)
    return replace(series, gco2_per_kwh=series.gco2_per_kwh * (1 - share))


def curtail(trace: Trace, path: Path, hints: Hints) -> Trace:
    series = dict(trace.series)
    only = next(iter(series)) if len(series) == 1 else None
    found = _read(path, hints, regions.in_file_name(path.stem) or only)
    matched = {region: one for name, one in found.items() if (region := regions.resolve(name, series))}
    if not matched:
        raise LowtideError(
            f"{path} is for none of the regions imported: it has {', '.join([*found][:12])}. "
            "Name one of the imported regions in it, or leave --curtailment out."
        )
    if not any(len(one.recent(trace.end_s, trace.end_s - trace.first_s + 1)) for one in matched.values()):
        raise LowtideError(
            f"{path} has none of the times imported, {format_time(trace.first_s)} and on. "
            "Give --curtailment a file for those."
        )
    series |= {region: _cleaned(series[region], curtailed) for region, curtailed in matched.items()}
    return replace(trace, series=series)
