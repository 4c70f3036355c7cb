"""The command line, and the commands that work on one machine. Each imports what it needs when it runs."""

from pathlib import Path
from typing import Annotated

import typer

from lowtide_cli import carbon, edge, operating, services, starting
from lowtide_cli.options import Http, Json, Listen, Overrides, RunFile

app = typer.Typer(
    help="Federated learning that keeps to a carbon budget.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

ANY_PORT = "127.0.0.1:0"
DEMO = Path(__file__).with_name("demo.toml")

Out = Annotated[Path, typer.Option(metavar="DIR", help="The run's folder. Naming it again resumes the run.")]
Workers = Annotated[
    int | None, typer.Option(min=1, max=10_000, help="Training processes. [default: one for each core]")
]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Ray cluster, not on local processes.")
]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"lowtide {version('lowtide')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run's folder. [default: a new one in runs/]")
    ] = None,
    overrides: Overrides = None,
    json: Json = False,
) -> None:
    """Train on the bundled images and grid history."""
    from lowtide import files

    up(DEMO, out or files.unused("runs/demo"), overrides, json)


@app.command()
def up(
    run_file: RunFile,
    out: Out,
    overrides: Overrides = None,
    json: Json = False,
    listen: Listen = ANY_PORT,
    http: Http = ANY_PORT,
) -> None:
    """Run a coordinator and agent processes here, over gRPC."""
    from lowtide_cli import cluster, terminal

    with terminal.prepared(run_file, overrides, out, made_up=True) as (setup, progress):
        summary = cluster.up(setup, listen, http, progress)
    terminal.print_summary(summary, out, json=json)


@app.command()
def simulate(
    run_file: RunFile,
    out: Out,
    overrides: Overrides = None,
    json: Json = False,
    workers: Workers = None,
    ray: Ray = None,
) -> None:
    """Run the same as `up` on a virtual clock, with no sockets."""
    from lowtide import simulation
    from lowtide_cli import terminal

    with terminal.prepared(run_file, overrides, out, made_up=True) as (setup, progress):
        summary = simulation.simulate(setup, progress, workers=workers, ray=ray)
    terminal.print_summary(summary, out, json=json)


@app.command()
def compare(
    run_file: RunFile,
    arm: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Named arms, such as oort,lowtide. Repeatable.")
    ] = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="SECTION.KEY=A,B", help="An arm for each value. Repeatable.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="Paired seeds, counting up from run.seed.")] = 3,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Finished runs here are reused. [default: runs/compare-RUN]"),
    ] = None,
    overrides: Overrides = None,
    json: Json = False,
    workers: Workers = None,
    ray: Ray = None,
) -> None:
    """Simulate several arms on paired seeds, for one table and chart."""
    from lowtide.comparison.arms import arms
    from lowtide_cli import comparing

    wanted = comparing.settings_by_arm(run_file, overrides or [], arms(arm or [], vary or []), seeds)
    out = out or Path("runs", f"compare-{run_file.stem}")
    comparing.show(comparing.run(wanted, out, workers=workers, ray=ray), out, json=json)


@app.command()
def estimate(
    run_file: RunFile,
    bandwidth: Annotated[
        str | None,
        typer.Option(metavar="RATE", help="Every client's link, such as 2mbit. [default: its profile's]"),
    ] = None,
    overrides: Overrides = None,
    json: Json = False,
) -> None:
    """Predict a run's bytes, time, energy and grams, without training."""
    from lowtide_cli import estimating

    estimating.show(estimating.run(run_file, overrides or [], bandwidth), json=json)


app.add_typer(starting.app)
app.add_typer(services.app)
app.add_typer(edge.app)
app.add_typer(operating.app)
app.add_typer(carbon.app, name="carbon")
