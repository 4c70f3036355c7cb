"""What `carbon import` and `carbon fetch` do: make a trace, and save it."""

import json as json_module
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

import typer

from lowtide.carbon import Trace, read_trace
from lowtide.carbon.formats import Hints
from lowtide.carbon.formats.curtailment import curtail
from lowtide.carbon.formats.headings import UNITS, grams_per_unit
from lowtide.carbon.formats.rows import region_name
from lowtide.carbon.merging import merged
from lowtide.carbon.outline import outline
from lowtide.carbon.trace_file import write_trace
from lowtide.errors import LowtideError, suggest
from lowtide_cli import trace_view


def _zone(name: str) -> ZoneInfo:
    known = {zone.lower(): zone for zone in available_timezones()}
    if name.lower() not in known:
        raise LowtideError(f"--timezone: there is no zone {name!r:.60}. {suggest(name, known.values())}")
    return ZoneInfo(known[name.lower()])


def hints(region: str | None, unit: str | None, timezone: str | None) -> Hints:
    if unit is not None and not grams_per_unit(unit):
        raise LowtideError(f"--unit {unit!r:.60} is not a known unit: {UNITS}.")
    try:
        name = None if region is None else region_name(region)
    except ValueError as problem:
        raise LowtideError(f"--region {problem}") from None
    return Hints(
        region=name, grams_per_unit=grams_per_unit(unit or ""), zone=_zone(timezone) if timezone else None
    )


def check_target(out: Path, sources: Sequence[Path]) -> None:
    if not out.name.lower().endswith((".csv", ".csv.gz")):
        raise LowtideError("--out must end in .csv or .csv.gz.")
    if out.exists() and any(source.exists() and out.samefile(source) for source in sources):
        raise LowtideError(f"{out} is also one of the files to read. Choose another --out.")


def imported(paths: Sequence[Path], given: Hints, curtailments: Sequence[Path]) -> Trace:
    traces = [read_trace(path, given) for path in paths]
    trace = merged("", [one.only([given.region]) if given.region else one for one in traces])
    for path in curtailments:
        trace = curtail(trace, path, replace(given, grams_per_unit=None))
    return trace


def fetched(year: int, cache: Path, url: str | None) -> Trace:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TaskID, TimeRemainingColumn

    from lowtide_cli import stopping
    from lowtide_feed.eia import fetch_year

    bars: dict[str, TaskID] = {}
    columns = BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with Progress("{task.description}", *columns, console=Console(stderr=True)) as progress:

        def advance(name: str, done_bytes: int, all_bytes: int | None) -> None:
            if name not in bars:
                bars[name] = progress.add_task(name, total=None)
            progress.update(bars[name], completed=done_bytes, total=all_bytes)

        return stopping.run(fetch_year(year, cache, url, advance))


def save(trace: Trace, out: Path, *, json: bool) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    write_trace(trace, out)
    about = outline(replace(trace, name=str(out)))
    typer.echo(json_module.dumps(about, indent=2) if json else trace_view.heading(about))
