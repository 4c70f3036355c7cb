"""The commands and their options. Each imports what it needs when it runs, so that help is quick."""

from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from lowtide.errors import LowtideError

app = typer.Typer(
    help="Federated learning that keeps to a carbon budget.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

COORDINATOR = "127.0.0.1:7300"
STATUS = "127.0.0.1:7301"
ANY_PORT = "127.0.0.1:0"
DEMO = Path(__file__).with_name("demo.toml")

RunFile = Annotated[Path, typer.Argument(metavar="RUN.toml", help="The run file.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="The run's folder. Naming it again resumes the run.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Override the run file. Repeatable."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Listen = Annotated[
    str, typer.Option(metavar="ADDRESS", help="Loopback address for agents. Port 0 takes a free one.")
]
Http = Annotated[
    str, typer.Option(metavar="ADDRESS", help="Loopback address for /status, /healthz and /metrics.")
]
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
    folders = (Path("runs", f"demo-{number}") for number in count(1))
    up(DEMO, out or next(folder for folder in folders if not folder.exists()), overrides, json)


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
    from lowtide_coordinator.service import Addresses

    with terminal.prepared(run_file, overrides, out, made_up=True) as (setup, progress):
        summary = cluster.up(setup, Addresses(grpc=listen, http=http), progress)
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


@app.command()
def status(
    http: Annotated[str, typer.Option(metavar="ADDRESS", help="The coordinator's HTTP address.")] = STATUS,
    json: Json = False,
) -> None:
    """Show how a coordinator's run is going."""
    from lowtide_cli import asking

    asking.show(asking.fetch(http), as_json=json)


@app.command()
def coordinator(
    run_file: RunFile,
    out: Out,
    overrides: Overrides = None,
    json: Json = False,
    listen: Listen = COORDINATOR,
    http: Http = STATUS,
) -> None:
    """Coordinate one run for agents that are started separately."""
    from lowtide_cli import stopping, terminal
    from lowtide_coordinator.service import Addresses, serve

    with terminal.prepared(run_file, overrides, out, made_up=False) as (setup, progress):
        summary = stopping.run(serve(setup, Addresses(grpc=listen, http=http), progress, progress.listening))
    terminal.print_summary(summary, out, json=json)


@app.command()
def agent(
    run_file: Annotated[Path, typer.Argument(metavar="RUN.toml", help="A run file with this site's [task].")],
    region: Annotated[str, typer.Option(help="This site's grid region, as the carbon source names it.")],
    coordinator: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The coordinator to dial.")
    ] = COORDINATOR,
    name: Annotated[str | None, typer.Option(help="The client's name. [default: the host's]")] = None,
    index: Annotated[
        int | None,
        typer.Option(
            min=0, help="Play this client of the file's [fleet], counting from 0, with its share of the data."
        ),
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(
            help="A device's name, or watts=W,gflops=G,mbit_s=M. [default: server, or gpu-server on a GPU]"
        ),
    ] = None,
    device: Annotated[
        str, typer.Option(help="cpu, cuda or cuda:N. auto takes CUDA if it is there.")
    ] = "auto",
    state: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to keep the model and finished jobs.")
    ] = Path("~/.local/state/lowtide"),
    monthly_cap: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The most bytes to move in a month, such as 500MB.")
    ] = None,
    sleep: Annotated[
        str, typer.Option(metavar="DURATION", help="Hang up for this long when there is no job, such as 10m.")
    ] = "0",
    overrides: Overrides = None,
) -> None:
    """Train on this site's data until the run ends."""
    from lowtide import addresses, runfile
    from lowtide_cli import single_agent

    addresses.loopback(coordinator)
    settings = runfile.load(run_file, overrides or ())
    link = {"sleep": sleep, "monthly-cap": monthly_cap}
    options = single_agent.Options(
        name=name, index=index, region=region, profile=profile, device=device, state=state, **link
    )
    if not single_agent.build(settings, options).serve(coordinator):
        raise LowtideError("The run stopped on an error. The coordinator's output says why.")


@app.command()
def feed(
    trace: Annotated[str, typer.Argument(help='A trace file, or "bundled".')],
    redis: Annotated[
        str, typer.Option(metavar="URL", envvar="LOWTIDE_REDIS", help="Where to publish.")
    ] = "redis://127.0.0.1:6379",
    speed: Annotated[float, typer.Option(help="Grid seconds for each real second.")] = 3600,
    start: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Such as 2021-04-01T00:00Z. [default: a week into the trace]"),
    ] = None,
    http: Http = "127.0.0.1:7302",
) -> None:
    """Replay grid history into Redis, for a coordinator to read."""
    from lowtide import carbon, units
    from lowtide_cli import stopping
    from lowtide_feed.service import FeedSettings, serve

    try:
        start_s = None if start is None else units.parse_time(start)
    except ValueError as error:
        raise LowtideError(f"--start: {error}.") from None
    history = carbon.open_trace(trace, Path())
    settings = FeedSettings(trace=history, redis_url=redis, speed=speed, start_s=start_s, http=http)
    stopping.run(
        serve(settings, lambda url: typer.echo(f"Replaying at {speed:g}x. Status: {url}/status", err=True))
    )
