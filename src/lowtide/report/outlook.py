"""The chart of each region's intensity over the past day, and its forecast for the next."""

from collections.abc import Sequence

import numpy as np

from lowtide.carbon import Grid
from lowtide.carbon.forecast import HOURS, forecast
from lowtide.report.charts import INTENSITY_COLOURS, Chart, Figure, axes, line, plain
from lowtide.units import HOUR_S, format_time

TITLE = "Grid intensity and forecast"
_COLOURS = "#0b7a75", "#d9682b", "#3d63b8", "#9a4d9e", "#a88a12", "#55666d"


def _label(grid: Grid, region: str) -> str:
    reading = grid.reading(region)
    return plain(f"{region} · " + (f"{reading.gco2_per_kwh:.0f}" if reading.known else "unknown"))


def _ahead(grid: Grid, region: str) -> list[float | None]:
    return forecast(grid, region).round(1).tolist() if grid.reading(region).known else [None] * HOURS


def _lines(grid: Grid, region: str, colour: str) -> list[Figure]:
    reading, label = grid.reading(region), _label(grid, region)
    starts_s, values = grid.weeks.get(region, (np.empty(0), np.empty(0)))
    recent = (starts_s > grid.time_s - HOURS * HOUR_S) & (not reading.fixed)
    hours = [*((starts_s[recent] - grid.time_s) / HOUR_S).round(2).tolist(), 0]
    past = [*values[recent].round(1).tolist(), reading.gco2_per_kwh if reading.known else None]
    ahead = line(label, [*range(HOURS)], _ahead(grid, region), colour, "dot") | {"showlegend": False}
    return [part | {"legendgroup": label} for part in (line(label, hours, past, colour), ahead)]


def outlook(grid: Grid, regions: Sequence[str]) -> Chart:
    """A line for each region, or a row if they are many."""
    caption = f"At {format_time(grid.time_s)} ({grid.provenance}). Beside each region is its g/kWh now. "
    if len(regions) <= len(_COLOURS):
        data = [part for pair in zip(regions, _COLOURS, strict=False) for part in _lines(grid, *pair)]
        layout = axes("hours from now", "gCO₂/kWh", rangemode="tozero")
        layout["xaxis"] |= {"zeroline": True, "zerolinecolor": "#8d9aa0", "dtick": 6}
        return Chart(TITLE, f"{caption}The dotted part is the forecast.", data, layout, wide=True)
    regions = sorted(regions, key=lambda region: grid.reading(region).gco2_per_kwh)
    rows = {
        "type": "heatmap",
        "y": [_label(grid, region) for region in regions],
        "z": [_ahead(grid, region) for region in regions],
        "hovertemplate": "%{y}<br>in %{x} h: %{z:.0f} g/kWh<extra></extra>",
        **INTENSITY_COLOURS,
    }
    layout = axes("hours from now", "", type="category", autorange="reversed", dtick=1, showgrid=False)
    layout |= {"height": 80 + 17 * len(regions), "showlegend": False}
    return Chart(TITLE, f"{caption}The rest of its row is the forecast.", [rows], layout, wide=True)
