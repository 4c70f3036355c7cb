"""The commands that run at a site: the agent, and a check of its device."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

from lowtide_cli import showing
from lowtide_cli.options import STATE, Json, Overrides, ReadyFile

app = typer.Typer()

AGENTS = STATE / "agents"


def _text(meaning: str, metavar: str | None = None) -> Any:
    return typer.Option(help=meaning, metavar=metavar)


SiteFile = Annotated[
    Path | None, typer.Argument(metavar="[RUN.toml]", help="With this site's [task]. [default: run.toml]")
]
Join = Annotated[
    str | None, typer.Option(metavar="STRING", envvar="LOWTIDE_JOIN", help="From `lowtide token`.")
]
Secrets = Annotated[
    Path | None, _text("With ca.crt and the --coordinator's join.token, in place of --join.", "DIR")
]
Region = Annotated[
    str | None, _text("This site's grid, such as CISO or us-east-1. [default: the join string's]")
]
Coordinator = Annotated[str | None, _text("To dial. [default: the join string's]", "HOST:PORT")]
Name = Annotated[str | None, _text("The client's name. [default: the host's]")]
Index = Annotated[
    int | None,
    typer.Option(min=0, help="Play this client of the file's [fleet], from 0, with its share of the data."),
]
Profile = Annotated[
    str | None, _text("A device's name, or watts=W,gflops=G,mbit_s=M. [default: by the board, else server]")
]
Device = Annotated[str | None, _text("cpu, cuda or cuda:N. [default: auto, CUDA if it is there]")]
Meter = Annotated[str | None, _text("auto, off, or one INA219's address, such as 1-0040. [default: auto]")]
Shunt = Annotated[float | None, _text("An INA219's shunt, such as 0.1.", "OHMS")]
Battery = Annotated[
    str | None, _text("auto, off, or your own reader, such as solar.py:level. [default: auto]")
]
BatteryWh = Annotated[float | None, _text("The battery's size, if it does not say.", "WH")]
Reserve = Annotated[str | None, _text("The charge that jobs leave alone. [default: 20%]", "SHARE")]
State = Annotated[Path, _text("Where to keep its credential, options, model and finished jobs.", "DIR")]


def _given(context: typer.Context, *own: str) -> dict[str, Any]:
    """All of the command's parameters that have a value, but its `own`."""
    given = {name.replace("_", "-"): value for name, value in context.params.items() if name not in own}
    run_file, overrides = given["run-file"], given.pop("overrides")
    given |= {"run-file": run_file and Path(run_file).absolute(), "set": [*overrides] if overrides else None}
    return {key: value for key, value in given.items() if value is not None}


@app.command()
def agent(
    context: typer.Context,
    run_file: SiteFile = None,
    join: Join = None,
    secrets: Secrets = None,
    region: Region = None,
    coordinator: Coordinator = None,
    name: Name = None,
    index: Index = None,
    any_index: Annotated[
        bool, typer.Option("--any-index", help="Take the first --index that no agent of this --state has.")
    ] = False,
    profile: Profile = None,
    device: Device = None,
    meter: Meter = None,
    shunt: Shunt = None,
    idle_watts: Annotated[
        float | None, _text("What this machine draws between jobs, if it is kept on only for them.", "WATTS")
    ] = None,
    pue: Annotated[
        float | None, _text("The site's power for each watt of its machines'. [default: 1]")
    ] = None,
    battery: Battery = None,
    battery_wh: BatteryWh = None,
    reserve: Reserve = None,
    monthly_cap: Annotated[
        str | None, _text('The most bytes to move in a month, such as 500MB, or "none".', "SIZE")
    ] = None,
    sleep: Annotated[
        str | None, _text("Hang up for this long when there is no job, such as 10m.", "DURATION")
    ] = None,
    state: State = AGENTS,
    overrides: Overrides = None,
    ready_file: ReadyFile = None,
    enrol_only: Annotated[
        bool, typer.Option("--enrol-only", help="Enrol, save the options, and exit.")
    ] = False,
) -> None:
    """Train on this site's data. Once enrolled, it remembers its options."""
    from lowtide_cli import agent_options, single_agent

    given = _given(context, "any_index", "ready_file", "enrol_only")
    with agent_options.free_index(given) if any_index else nullcontext(index) as index:
        choice = agent_options.choose(given if index is None else given | {"index": index})
        single_agent.serve(choice, ready_file and ready_file.absolute(), enrol_only=enrol_only)


@app.command()
def doctor(
    context: typer.Context,
    run_file: SiteFile = None,
    join: Join = None,
    secrets: Secrets = None,
    region: Region = None,
    coordinator: Coordinator = None,
    name: Name = None,
    index: Index = None,
    profile: Profile = None,
    device: Device = None,
    meter: Meter = None,
    shunt: Shunt = None,
    battery: Battery = None,
    battery_wh: BatteryWh = None,
    reserve: Reserve = None,
    state: State = AGENTS,
    overrides: Overrides = None,
    json: Json = False,
) -> None:
    """Check this device as its agent would find it, and say how to mend what is wrong. It saves nothing."""
    from lowtide_cli.agent_options import choose
    from lowtide_cli.doctor import examine

    showing.findings(examine(choose(_given(context, "json"))), json=json)
