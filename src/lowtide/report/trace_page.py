"""A trace's chart, as one page that opens with no network."""

import numpy as np

from lowtide.carbon import Trace
from lowtide.carbon.series import Series
from lowtide.report.charts import Chart, Figure, axes, plain
from lowtide.report.page import render_template

MOST_POINTS = 2000
SHOWN_AT_FIRST = 8


def _line(region: str, series: Series, edges_s: np.ndarray, *, shown: bool) -> Figure:
    values = [None if np.isnan(mean) else round(mean, 1) for mean in series.means(edges_s).tolist()]
    start_ms, step_ms = 1000 * edges_s[0], 1000 * (edges_s[1] - edges_s[0])
    style = {"mode": "lines", "line": {"width": 1.2}, "visible": shown or "legendonly"}
    return {"name": plain(region), "x0": start_ms, "dx": step_ms, "y": values, **style}


def render(trace: Trace) -> str:
    edges_s = np.linspace(
        trace.first_s, trace.end_s, min(MOST_POINTS, max(map(len, trace.series.values()))) + 1
    )
    lines = [
        _line(region, series, edges_s, shown=index < SHOWN_AT_FIRST)
        for index, (region, series) in enumerate(sorted(trace.series.items()))
    ]
    layout: Figure = axes("UTC", "gCO₂/kWh", rangemode="tozero") | {"height": 560, "legend": {}}
    layout["xaxis"]["type"] = "date"
    caption = f"{trace.provenance}. Click a name to show or hide its region."
    chart = Chart("Carbon intensity", caption, lines, layout, wide=True)
    return render_template("page.html", name=trace.name, charts=[chart])
