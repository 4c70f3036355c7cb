"""The commands that start the coordinator and the feed."""

from pathlib import Path
from typing import Annotated

import typer

from lowtide.errors import LowtideError, reading
from lowtide_cli.options import COORDINATOR_STATE, Http, Json, Listen, Overrides, ReadyFile, State, Url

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
    forwarded: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Plain HTTP as well, for Docker or kubectl to forward localhost to."
        ),
    ] = None,
    secrets: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Your own certificates, and any tokens. [default: it makes them]"),
    ] = None,
    first_run: Annotated[
        Path | None,
        typer.Option(metavar="RUN.toml", help="To queue, if the coordinator has never had a run."),
    ] = None,
    cap: Annotated[
        str | None,
        typer.Option(help='On all runs, such as "50 kg/month", or "none". [default: as last given]'),
    ] = None,
) -> None:
    """Coordinate the runs that are submitted, for the agents that enrol."""
    from lowtide import addresses, runfile
    from lowtide_cli import stopping, terminal
    from lowtide_cli.progress import Progress
    from lowtide_coordinator.cap import Limit
    from lowtide_coordinator.catalogue import Submission
    from lowtide_coordinator.service import Options, serve, serve_one

    if (run_file is None) != (out is None) or (overrides and not run_file) or (first_run and run_file):
        raise LowtideError("Give both a run file and --out, or neither and then use `lowtide submit`.")
    with reading("--cap"):
        limit = None if cap is None else Limit.parse(cap)
    options = Options(
        state=state.expanduser().absolute(),
        listen=addresses.parse(listen),
        http=addresses.parse(http),
        advertise=advertise and addresses.parse_host(advertise),
        forwarded=addresses.parse(forwarded) if forwarded else None,
        secrets=secrets,
        cap=limit,
    )
    if not (run_file and out):
        first = (
            Submission(text=runfile.read(first_run), path=str(first_run), name="first") if first_run else None
        )
        with Progress() as progress:
            return stopping.run(serve(options, progress, progress.listening, first))
    with terminal.prepared(run_file, overrides, out, made_up=False) as (setup, progress):
        summary = stopping.run(serve_one(setup, options, progress, progress.listening))
    return terminal.print_summary(summary, out, json=json)


@app.command()
def feed(
    source: Annotated[
        str, typer.Argument(help='A trace file or "bundled" to replay, or "electricity-maps" or "watttime".')
    ],
    region: Annotated[
        list[str] | None, typer.Option(help="A grid to publish. Repeatable. [default: all of a trace's]")
    ] = None,
    redis: Annotated[
        str, typer.Option(metavar="URL", envvar="LOWTIDE_REDIS", help="Where to publish.")
    ] = "redis://127.0.0.1:6379",
    speed: Annotated[
        float | None, typer.Option(help="Grid seconds for each real second of a replay. [default: 3600]")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Such as 2021-04-01T00:00Z. [default: a week into the trace]"),
    ] = None,
    url: Url = None,
    http: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="For /status and /metrics. Beyond loopback it needs --secrets."),
    ] = "127.0.0.1:7302",
    secrets: Annotated[
        Path | None, typer.Option(metavar="DIR", help="With tls.crt, tls.key and metrics.token.")
    ] = None,
    ready_file: ReadyFile = None,
) -> None:
    """Publish grid intensity in Redis for a coordinator to read: a replayed trace, or a live provider's."""
    from lowtide import units
    from lowtide_cli import stopping
    from lowtide_feed.opening import open_supply
    from lowtide_feed.service import FeedSettings, serve

    with reading("--start"):
        start_s = None if start is None else units.parse_time(start)
    supply = open_supply(source, region or [], speed=speed, start_s=start_s, url=url)
    pace = "live" if supply.trace.provenance.origin == "live" else f"at {supply.speed:g}x"

    def ready(address: str) -> None:
        typer.echo(f"Publishing {supply.trace.name} {pace}. Status: {address}/status", err=True)

    settings = FeedSettings(supply=supply, redis_url=redis, http=http, secrets=secrets, ready_file=ready_file)
    stopping.run(serve(settings, ready))
