"""The commands that begin a project: write a first task, and try one out."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from lowtide.errors import LowtideError
from lowtide_cli import showing
from lowtide_cli.options import Json, Overrides

app = typer.Typer()

STARTER = Path(__file__).with_name("starter")
_FILES = "task.py", "run.toml"
_NEXT = """Wrote task.py and run.toml. Put your own model and data in task.py, and then:
{cd}
  lowtide check                           # tries it here
  lowtide simulate run.toml --out runs/a  # on a made-up fleet
  lowtide coordinator                     # for a real one. `lowtide token` invites agents"""


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write them.")] = Path(),
) -> None:
    """Write a small working task and its run file."""
    for name in _FILES:
        if (folder / name).exists():
            raise LowtideError(
                f"{folder / name} is already there, so nothing was written. Name another folder."
            )
    folder.mkdir(parents=True, exist_ok=True)
    for name in _FILES:
        (folder / name).write_bytes((STARTER / name).read_bytes())
    typer.echo(_NEXT.format(cd="" if folder == Path() else f"\n  cd {shlex.quote(str(folder))}"))


@app.command()
def check(
    run_file: Annotated[Path, typer.Argument(metavar="[RUN.toml]", help="The run file.")] = Path("run.toml"),
    name: Annotated[
        str | None,
        typer.Option(help="The site to try. [default: the first of fleet.names, or the host's name]"),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Try these weights, such as an export, and score them."),
    ] = None,
    device: Annotated[str, typer.Option(help="cpu, cuda, cuda:N, or auto for CUDA if it is there.")] = "auto",
    overrides: Overrides = None,
    json: Json = False,
) -> None:
    """Try a task on local data: load, train, probe, encode and evaluate."""
    from lowtide import runfile
    from lowtide_cli.checking import stages

    showing.findings(
        stages(runfile.load(run_file, overrides or ()), name, model and model.absolute(), device), json=json
    )
