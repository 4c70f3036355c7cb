"""The commands that start the three services."""

from pathlib import Path
from typing import Annotated

import typer

from lowtide.errors import LowtideError, reading
from lowtide_cli.options import COORDINATOR_STATE, STATE, Http, Json, Listen, Overrides, State

app = typer.Typer()


@app.command()
def coordinator(
    run_file: Annotated[
        Path | None, typer.Argument(metavar="[RUN.toml]", help="Hold this one run in --out, and then exit.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="That run's folder.")] = None,
    overrides: Overrides = None,
    json: Json = False,
    state: State = COORDINATOR_STATE,
    listen: Listen = "0.0.0.0:7300",
    http: Http = "127.0.0.1:7301",
    advertise: Annotated[
        str | None, typer.Option(metavar="HOST", help="By which others reach it. [default: the host's name]")
    ] = None,
    certificates: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Your own tls.crt, tls.key and ca.crt. [default: it makes them]"),
    ] = None,
    cap: Annotated[
        str | None,
        typer.Option(help='On all runs, such as "50 kg/month", or "none". [default: as last given]'),
    ] = None,
) -> None:
    """Coordinate the runs that are submitted, for the agents that enrol."""
    from lowtide import addresses
    from lowtide_cli import stopping, terminal
    from lowtide_cli.progress import Progress
    from lowtide_coordinator.cap import Limit
    from lowtide_coordinator.service import Options, serve, serve_one

    if (run_file is None) != (out is None) or (overrides and not run_file):
        raise LowtideError("Give both a run file and --out, or neither and then use `lowtide submit`.")
    with reading("--cap"):
        limit = None if cap is None else Limit.parse(cap)
    options = Options(
        state=state.expanduser().absolute(),
        listen=addresses.parse(listen),
        http=addresses.parse(http),
        advertise=advertise and addresses.parse_host(advertise),
        certificates=certificates,
        cap=limit,
    )
    if not (run_file and out):
        with Progress() as progress:
            return stopping.run(serve(options, progress, progress.listening))
    with terminal.prepared(run_file, overrides, out, made_up=False) as (setup, progress):
        summary = stopping.run(serve_one(setup, options, progress, progress.listening))
    return terminal.print_summary(summary, out, json=json)


@app.command()
def agent(
    run_file: Annotated[
        Path | None, typer.Argument(metavar="[RUN.toml]", help="With this site's [task]. [default: run.toml]")
    ] = None,
    join: Annotated[
        str | None,
        typer.Option(metavar="STRING", envvar="LOWTIDE_JOIN", help="From `lowtide token`, to enrol."),
    ] = None,
    region: Annotated[
        str | None,
        typer.Option(help="This site's grid, as the carbon source names it. [default: the join string's]"),
    ] = None,
    coordinator: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="To dial. [default: the join string's]")
    ] = None,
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
        str | None, typer.Option(help="cpu, cuda or cuda:N. [default: auto, CUDA if it is there]")
    ] = None,
    state: Annotated[
        Path,
        typer.Option(metavar="DIR", help="Where to keep its credential, options, model and finished jobs."),
    ] = STATE / "agents",
    monthly_cap: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help='The most bytes to move in a month, such as 500MB, or "none".'),
    ] = None,
    sleep: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Hang up for this long when there is no job, such as 10m."),
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Train on this site's data. Once enrolled, it remembers its options."""
    from lowtide_cli import single_agent

    given = {
        "run-file": run_file and run_file.absolute(),
        "set": overrides or None,
        "region": region,
        "coordinator": coordinator,
        "name": name,
        "index": index,
        "profile": profile,
        "device": device,
        "monthly-cap": monthly_cap,
        "sleep": sleep,
    }
    if not single_agent.serve(
        state.expanduser().absolute(), join, {k: v for k, v in given.items() if v is not None}
    ):
        raise LowtideError("The run did not finish. The coordinator's output says why.")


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
    http: Annotated[
        str, typer.Option(metavar="ADDRESS", help="On loopback, for /status and /metrics.")
    ] = "127.0.0.1:7302",
) -> None:
    """Replay grid history into Redis, for a coordinator to read."""
    from lowtide import carbon, units
    from lowtide_cli import stopping
    from lowtide_feed.service import FeedSettings, serve

    with reading("--start"):
        start_s = None if start is None else units.parse_time(start)
    history = carbon.open_trace(trace, Path())
    settings = FeedSettings(trace=history, redis_url=redis, speed=speed, start_s=start_s, http=http)
    stopping.run(
        serve(settings, lambda url: typer.echo(f"Replaying at {speed:g}x. Status: {url}/status", err=True))
    )
