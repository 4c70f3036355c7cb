"""The commands that operate a coordinator, over its REST API."""

import json as json_module
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import typer

from lowtide.errors import LowtideError
from lowtide_cli import showing
from lowtide_cli.asking import Coordinator, Unreachable
from lowtide_cli.options import COORDINATOR_STATE, Json, Overrides, State

app = typer.Typer()

POLL_S = 0.5

Credential = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", envvar="LOWTIDE_CREDENTIAL", help="A copy of a distant coordinator's admin.json."
    ),
]
RunId = Annotated[
    int | None,
    typer.Argument(metavar="[RUN]", min=1, help="Its number. [default: the present or latest run]"),
]
Names = list[str] | None


def _show(answer: Any, as_text: Callable[[Any], str], json: bool) -> None:
    typer.echo(json_module.dumps(answer, indent=2) if json else as_text(answer))


def _route(coordinator: Coordinator, run: int | None) -> str:
    if run is None and not (run := (coordinator.ask("GET", "/status")["run"] or {}).get("id")):
        raise LowtideError("The coordinator has had no run yet. Start one with `lowtide submit RUN.toml`.")
    return f"/runs/{run}"


@app.command()
def submit(
    run_file: Annotated[
        Path, typer.Argument(metavar="RUN.toml", help="The run file, or - for standard input.")
    ],
    overrides: Overrides = None,
    name: Annotated[
        str | None, typer.Option(help="To know it by. [default: the file's, or for run.toml its folder's]")
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Train again this often, such as 7d, from the best."),
    ] = None,
    start_from: Annotated[
        str | None,
        typer.Option("--from", metavar="best|RUN", help="Start from this name's promoted model, or a run's."),
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Return when it ends, and fail unless it finished.")
    ] = False,
    json: Json = False,
    state: State = COORDINATOR_STATE,
    credential: Credential = None,
) -> None:
    """Add a run to a coordinator's queue."""
    from lowtide import runfile

    if start_from and not (start_from.lower() == "best" or start_from.isdecimal()):
        raise LowtideError("--from takes best, or a run's number. For a file, --set run.initial_model=FILE.")
    piped = str(run_file) == "-"
    coordinator, text = (
        Coordinator(state, credential),
        runfile.read(Path("/dev/stdin") if piped else run_file),
    )
    run_file = Path("run.toml") if piped else run_file
    runfile.parse(text, run_file, overrides or ())
    folder = run_file.absolute().parent.name
    body = {
        "text": text,
        "path": str(run_file.absolute()),
        "overrides": overrides or [],
        "name": name or (folder if run_file.stem == "run" and not piped else "")[:100] or run_file.stem[:100],
        "every": every,
        "start_from": start_from and start_from.lower(),
    }
    run = coordinator.ask("POST", "/runs", body)
    if wait:
        typer.echo(f"Submitted as run {run['id']}. Ctrl-C stops only the waiting.", err=True)
    while wait and run["state"] in ("queued", "running", "paused"):
        time.sleep(POLL_S)
        with suppress(Unreachable):
            run = coordinator.ask("GET", f"/runs/{run['id']}")
    _show(run, showing.run, json)
    if wait and run["state"] != "finished":
        raise LowtideError(f"Run {run['id']} has {run['state']}. {run['error'] or ''}")


@app.command()
def status(
    run: RunId = None, json: Json = False, state: State = COORDINATOR_STATE, credential: Credential = None
) -> None:
    """Show how a coordinator, or one of its runs, is going."""
    route, as_text = ("/status", showing.overview) if run is None else (f"/runs/{run}", showing.run)
    _show(Coordinator(state, credential).ask("GET", route), as_text, json)


@app.command()
def runs(json: Json = False, state: State = COORDINATOR_STATE, credential: Credential = None) -> None:
    """List a coordinator's runs, past and queued."""
    _show(Coordinator(state, credential).ask("GET", "/runs"), showing.runs, json)


def _action(verb: str, help_: str) -> None:
    @app.command(verb, help=help_)
    def act(
        run: RunId = None, json: Json = False, state: State = COORDINATOR_STATE, credential: Credential = None
    ) -> None:
        coordinator = Coordinator(state, credential)
        _show(coordinator.ask("POST", f"{_route(coordinator, run)}/{verb}"), showing.run, json)


_action("pause", "Let a run's open round finish, and begin no other.")
_action("resume", "Go on with a paused run, or queue a stopped or failed one again.")
_action("stop", "End a run now, with its last whole round's model.")


@app.command()
def amend(
    run: RunId = None,
    budget: Annotated[str | None, typer.Option(help='A higher one, such as 300g, 40% or "none".')] = None,
    keep: Annotated[Names, typer.Option(metavar="NAME", help="Overrule the screen. Repeatable.")] = None,
    exclude: Annotated[Names, typer.Option(metavar="NAME", help="Leave a client out. Repeatable.")] = None,
    json: Json = False,
    state: State = COORDINATOR_STATE,
    credential: Credential = None,
) -> None:
    """Raise a run's budget, or keep or exclude its clients."""
    if not (budget or keep or exclude):
        raise LowtideError("Say what to change, with --budget, --keep or --exclude.")
    coordinator, body = (
        Coordinator(state, credential),
        {"budget": budget, "keep": keep or [], "exclude": exclude or []},
    )
    _show(coordinator.ask("PATCH", _route(coordinator, run), body), showing.run, json)


@app.command()
def export(
    run: Annotated[
        str | None,
        typer.Argument(
            metavar="[RUN]", help="Its number, or its folder. [default: the present or latest run]"
        ),
    ] = None,
    out: Annotated[
        str,
        typer.Option(
            metavar="PATH", help="A folder, a file (.pt is for torch.load), or - for standard output."
        ),
    ] = ".",
    best: Annotated[bool, typer.Option("--best", help="The best model so far, and not the latest.")] = False,
    promoted: Annotated[
        bool, typer.Option("--promoted", help="Of the promoted run that has this run's name.")
    ] = False,
    task: Annotated[
        Path | None, typer.Option(metavar="RUN.toml", help="Add the frozen tensors, from this file's task.")
    ] = None,
    file: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Another of the run's files, such as report.html or ledger.csv."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file that is already there.")] = False,
    state: State = COORDINATOR_STATE,
    credential: Credential = None,
) -> None:
    """Fetch a run's model, even while it trains."""
    from lowtide_cli import exporting

    if best and file:
        raise LowtideError("--best and --file each name a file. Give one of them.")
    if run and not run.strip("0"):
        raise LowtideError("Runs are numbered from 1. `lowtide runs` lists them.")
    name = file or ("best.safetensors" if best else "model.safetensors")
    if run and not run.isdecimal():
        if promoted:
            raise LowtideError("--promoted asks a coordinator, so it takes a run's number and not a folder.")
        download = exporting.in_folder(Path(run), name)
    else:
        coordinator = Coordinator(state, credential)
        route = _route(coordinator, int(run) if run else None)
        if promoted:
            route = _route(coordinator, coordinator.ask("GET", f"{route}/promoted")["id"])
        download = partial(coordinator.download, f"{route}/files/{quote(name, safe='')}")
    exporting.save(download, name, out, task, force=force)


@app.command()
def page(
    url: Annotated[
        str | None,
        typer.Option(
            envvar="LOWTIDE_PAGE_URL", help="At which your browser reaches it. [default: its --http address]"
        ),
    ] = None,
    state: State = COORDINATOR_STATE,
    credential: Credential = None,
) -> None:
    """Print a link that signs in to a coordinator's web page."""
    coordinator = Coordinator(state, credential)
    made = coordinator.ask("POST", "/sign-ins")
    typer.echo(f"Until {made['expires']}, this link can watch, pause, stop and download runs.", err=True)
    typer.echo(f"{(url or coordinator.url).rstrip('/')}/#{made['token']}")


@app.command()
def agents(
    revoke: Annotated[
        Names, typer.Option(metavar="NAME", help="Shut an agent out at once. Repeatable.")
    ] = None,
    json: Json = False,
    state: State = COORDINATOR_STATE,
    credential: Credential = None,
) -> None:
    """List a coordinator's enrolled agents, or revoke some."""
    coordinator = Coordinator(state, credential)
    for name in revoke or ():
        coordinator.ask("DELETE", f"/agents?{urlencode({'name': name})}")
    _show(coordinator.ask("GET", "/agents"), showing.agents, json)


@app.command()
def token(
    expires: Annotated[str, typer.Option(metavar="DURATION", help="How long it works for.")] = "24h",
    uses: Annotated[int, typer.Option(min=1, max=100_000, help="How many agents it can enrol.")] = 100,
    region: Annotated[str | None, typer.Option(help="Their grid region, unless they name one.")] = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="For them to dial. [default: as advertised]")
    ] = None,
    cancel: Annotated[
        bool, typer.Option("--cancel", help="Void every join string so far, and make none.")
    ] = False,
    json: Json = False,
    state: State = COORDINATOR_STATE,
    credential: Credential = None,
) -> None:
    """Print a join string, for `lowtide agent --join`."""
    coordinator = Coordinator(state, credential)
    if cancel:
        coordinator.ask("DELETE", "/tokens")
        return typer.echo("No join string works now. Enrolled agents stay.", err=True)
    made = coordinator.ask(
        "POST", "/tokens", {"expires": expires, "uses": uses, "region": region, "address": address}
    )
    typer.echo(
        "Until {expires}, up to {uses} agents can enrol with this secret. They will dial {address}.".format(
            **made
        ),
        err=True,
    )
    return _show(made, lambda made: str(made["join"]), json)
