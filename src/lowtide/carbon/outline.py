"""A trace in a few figures for each region, with its gaps."""

from typing import TypedDict

import numpy as np

from lowtide.carbon.series import Series
from lowtide.carbon.trace import Trace
from lowtide.units import format_time


class Gap(TypedDict):
    start: str
    end: str
    duration_s: float


class RegionOutline(TypedDict):
    start: str
    end: str
    values: int
    mean: float  # gCO2/kWh, over time
    low: float
    high: float
    gaps: list[Gap]


class Outline(TypedDict):
    name: str
    signal: str
    scope: str
    start: str
    end: str
    regions: dict[str, RegionOutline]


def _region(series: Series) -> RegionOutline:
    values = series.gco2_per_kwh
    return RegionOutline(
        start=format_time(series.starts_s[0]),
        end=format_time(series.ends_s[-1]),
        values=len(series),
        mean=round(float(np.average(values, weights=series.ends_s - series.starts_s)), 2),
        low=round(float(values.min()), 2),
        high=round(float(values.max()), 2),
        gaps=[
            Gap(start=format_time(start_s), end=format_time(end_s), duration_s=end_s - start_s)
            for start_s, end_s in series.gaps().tolist()
        ],
    )


def outline(trace: Trace) -> Outline:
    return Outline(
        name=trace.name,
        signal=trace.provenance.signal,
        scope=trace.provenance.scope,
        start=format_time(trace.first_s),
        end=format_time(trace.end_s),
        regions={region: _region(series) for region, series in sorted(trace.series.items()) if len(series)},
    )
