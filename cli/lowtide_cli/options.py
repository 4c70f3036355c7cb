"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

STATE = Path("~/.local/state/lowtide")
COORDINATOR_STATE = STATE / "coordinator"

RunFile = Annotated[Path, typer.Argument(metavar="RUN.toml", help="The run file.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="SECTION.KEY=VALUE", help="Override the run file. Repeatable."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Listen = Annotated[str, typer.Option(metavar="ADDRESS", help="For agents. Port 0 takes a free one.")]
Http = Annotated[
    str,
    typer.Option(
        metavar="ADDRESS", help="For the web page, the REST API and /metrics. Beyond loopback it is HTTPS."
    ),
]
State = Annotated[
    Path, typer.Option(metavar="DIR", envvar="LOWTIDE_STATE", help="The coordinator's own folder.")
]
ReadyFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", envvar="LOWTIDE_READY_FILE", help="To keep there while connected, for a health check."
    ),
]
Url = Annotated[str | None, typer.Option(help="A mirror or proxy to ask, in place of the service itself.")]
