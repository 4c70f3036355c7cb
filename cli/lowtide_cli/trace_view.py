"""A trace in a terminal: a line of chart for each region, and its gaps."""

import json as json_module
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import typer

from lowtide import files
from lowtide.carbon import Trace, open_trace
from lowtide.carbon.outline import Outline, outline
from lowtide.errors import LowtideError
from lowtide.units import counted, format_duration
from lowtide_cli.showing import table

MOST_GAPS = 20
_BARS = "▁▂▃▄▅▆▇█"
_FIGURES_WIDTH = 28


def heading(about: Outline) -> str:
    regions = about["regions"]
    named = next(iter(regions)) if len(regions) == 1 else counted(len(regions), "region")
    values, gaps = (
        sum(one["values"] for one in regions.values()),
        sum(len(one["gaps"]) for one in regions.values()),
    )
    return (
        f"{about['name']}: {named}, from {about['start']} to {about['end']}.\n"
        f"{counted(values, 'value')} in gCO2/kWh, with {counted(gaps, 'gap')}. "
        f"Signal: {about['signal']}. Scope: {about['scope']}."
    )


def _chart(trace: Trace, about: Outline) -> str:
    room = shutil.get_terminal_size().columns - _FIGURES_WIDTH - max(map(len, about["regions"]))
    width = min(max(room, 24), max(one["values"] for one in about["regions"].values()))
    edges_s = np.linspace(trace.first_s, trace.end_s, width + 1)
    means = {region: trace.series[region].means(edges_s) for region in about["regions"]}
    top = float(np.nanmax([*means.values()])) or 1.0
    rows: list[list[object]] = [["REGION", "MEAN", "LOW", "HIGH", "GAPS", f"OVER TIME, FROM 0 TO {top:.0f}"]]
    for region, one in about["regions"].items():
        bars = "".join(
            " " if np.isnan(m) else _BARS[round((len(_BARS) - 1) * m / top)] for m in means[region]
        )
        rows.append([region, *map(round, (one["mean"], one["low"], one["high"])), len(one["gaps"]), bars])
    return table(rows)


def _gaps(about: Outline, *, whole: bool) -> Iterator[str]:
    gaps = [(region, gap) for region, one in about["regions"].items() for gap in one["gaps"]]
    shown = gaps if whole else sorted(gaps, key=lambda pair: -pair[1]["duration_s"])[:MOST_GAPS]
    if gaps:
        rows = [
            [region, gap["start"], gap["end"], format_duration(gap["duration_s"])] for region, gap in shown
        ]
        yield table([["GAP IN", "FROM", "TO", "LASTING"], *rows])
    if len(shown) < len(gaps):
        yield f"Those are the longest of {len(gaps):,}. --region lists all of a region's."


def show(source: str, regions: Sequence[str], html: Path | None, *, json: bool) -> None:
    trace = open_trace(source, Path())
    trace = trace.only(regions) if regions else trace
    if html:
        from lowtide.report.trace_page import render

        if html.suffix.lower() not in (".html", ".htm"):
            raise LowtideError("--html must end in .html.")
        files.write_whole(html, render(trace).encode(), durable=False)
    about = outline(trace)
    if json:
        typer.echo(json_module.dumps(about, indent=2))
    else:
        typer.echo("\n\n".join([heading(about), _chart(trace, about), *_gaps(about, whole=bool(regions))]))
