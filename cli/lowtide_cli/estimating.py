"""`lowtide estimate`: loads the task as a simulation would, and prints what its run should cost."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import typer

from lowtide import runfile, units
from lowtide.errors import reading
from lowtide.estimate import Estimate, estimate
from lowtide.report import wording
from lowtide.units import counted, format_duration
from lowtide_cli import terminal


def _link(bandwidth: str | None) -> list[str]:
    with reading("--bandwidth"):
        return [] if bandwidth is None else [f"fleet.links_mbit_s=[{units.parse_mbit_s(bandwidth)}]"]


def run(run_file: Path, overrides: list[str], bandwidth: str | None) -> Estimate:
    with redirect_stdout(sys.stderr):  # A task may print.
        return estimate(runfile.load(run_file, [*overrides, *_link(bandwidth)]))


def show(found: Estimate, *, json: bool) -> None:
    if json:
        typer.echo(found.model_dump_json(indent=2))
        return
    parts = f"{format_duration(found.compute_s)} computing and {format_duration(found.transfer_s)} on links"
    shared = f"{format_duration(found.shared_transfer_s)} if the clients share one"
    lines = [
        ("Rounds", f"{found.rounds:,}", counted(found.jobs, "job")),
        wording.traffic(found),
        ("Working", format_duration(found.compute_s + found.transfer_s), f"{parts}, or {shared}"),
        ("Grid time", format_duration(found.span_s), "with the intervals between rounds, and any waits"),
        ("Energy", units.format_joules(found.energy_j), "modelled"),
        ("Carbon", wording.carbon(found, found.budget_g), "on the trace's intensities from run.start"),
    ]
    terminal.print_figures(lines)
