"""The commands that make and view a trace."""

import os
from pathlib import Path
from typing import Annotated

import typer

from lowtide_cli.options import Json, Url

app = typer.Typer(help="Make and view a trace of grid intensity.", no_args_is_help=True)

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "lowtide")


@app.command("import")
def import_files(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="CSV or JSON, gzipped or not.")],
    out: Annotated[Path, typer.Option(metavar="CSV", help="The trace to write. A .gz is compressed.")],
    region: Annotated[
        str | None, typer.Option(help="Of a file that names none. Of one that does, keep only this.")
    ] = None,
    unit: Annotated[str | None, typer.Option(help="Of a file that names none, such as lb/MWh.")] = None,
    timezone: Annotated[
        str | None, typer.Option(help="Of times with no offset, such as America/Chicago. [default: UTC]")
    ] = None,
    curtailment: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="Megawatts thrown away, whose times count as zero-carbon. Repeatable."
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Convert files as you downloaded them into one trace."""
    from lowtide_cli import traces

    traces.check_target(out, [*files, *(curtailment or ())])
    traces.save(
        traces.imported(files, traces.hints(region, unit, timezone), curtailment or ()), out, json=json
    )


@app.command()
def fetch(
    year: Annotated[int, typer.Option(help="From 2018.")],
    out: Annotated[
        Path | None, typer.Option(metavar="CSV", help="The trace to write. [default: eia-YEAR.csv.gz]")
    ] = None,
    cache: Annotated[Path, typer.Option(metavar="DIR", help="Where the downloads are kept.")] = CACHE,
    url: Url = None,
    json: Json = False,
) -> None:
    """Download a year of every US balancing authority from EIA, as a trace."""
    from lowtide_cli import traces

    traces.check_target(out := out or Path(f"eia-{year}.csv.gz"), ())
    traces.save(traces.fetched(year, cache.expanduser(), url), out, json=json)


@app.command()
def show(
    trace: Annotated[str, typer.Argument(help='Any file that `import` reads, or "bundled".')] = "bundled",
    region: Annotated[
        list[str] | None, typer.Option(help="Only this one, with all its gaps. Repeatable.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a chart to zoom in on.")
    ] = None,
    json: Json = False,
) -> None:
    """Chart a trace, and list its gaps."""
    from lowtide_cli import trace_view

    trace_view.show(trace, region or [], html, json=json)
