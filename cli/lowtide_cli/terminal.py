"""What the commands that hold a run share: reading the run file before it, and the summary after it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import typer

from lowtide import runfile
from lowtide.preparation import Setup, prepare
from lowtide.report import folder, wording
from lowtide.report.summary import Summary
from lowtide_cli.progress import Progress


@contextmanager
def prepared(
    run_file: Path, overrides: list[str] | None, out: Path, *, made_up: bool
) -> Iterator[tuple[Setup, Progress]]:
    setup = prepare(runfile.load(run_file, overrides or ()), out, made_up=made_up)
    try:
        with closing(setup.source), Progress() as progress:
            yield setup, progress
    except KeyboardInterrupt:
        typer.echo(f"Stopped. To resume, run it again with --out {out}", err=True)
        raise


def print_figures(lines: list[tuple[str, str, str]]) -> None:
    for title, figure, origin in lines:
        typer.echo(f"{title:<12} {typer.style(f'{figure:<20}', bold=True)} {origin}")


def print_summary(summary: Summary, out: Path, *, json: bool) -> None:
    if json:
        typer.echo(summary.model_dump_json(indent=2))
        return
    typer.echo()
    print_figures(wording.headlines(summary))
    for title, name in {
        "Model": folder.MODEL,
        "Statement": folder.STATEMENT,
        "Report": folder.REPORT,
    }.items():
        typer.echo(f"{title:<12} {out.absolute() / name}")
