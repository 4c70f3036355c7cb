"""Saves a file that `lowtide export` fetches, and a model in the form that its name asks for."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import typer

from lowtide import files
from lowtide.errors import LowtideError


def _convert(path: Path, task: Path | None, *, pickled: bool) -> None:
    from lowtide import processes, runfile

    processes.require_torch()
    import safetensors.torch
    import torch

    from lowtide.worker.exports import state_dict

    state = state_dict(path, runfile.load(task) if task else None)
    torch.save(state, path) if pickled else safetensors.torch.save_file(state, path)


def in_folder(folder: Path, name: str) -> Callable[[BinaryIO], None]:
    if not folder.is_dir():
        raise LowtideError(f"There is no folder {folder}. Give a run's number, or the folder that it wrote.")
    if not (folder / name).is_file():
        raise LowtideError(
            f"{folder} has no {name}. Check the name. If the run is still going, give its number."
        )

    def copy(target: BinaryIO) -> None:
        with (folder / name).open("rb") as file:
            shutil.copyfileobj(file, target)

    return copy


def save(
    download: Callable[[BinaryIO], None], name: str, out: str, task: Path | None, *, force: bool
) -> None:
    if out == "-":
        if task:
            raise LowtideError("--task needs a file for --out, and not standard output.")
        return download(sys.stdout.buffer)
    target = Path(out, name if out.endswith("/") or Path(out).is_dir() else "").absolute()
    is_model = name.endswith(".safetensors")
    if target.exists() and not force:
        raise LowtideError(f"{target} is already there. Choose another --out, or add --force.")
    target.parent.mkdir(parents=True, exist_ok=True)
    with files.whole(target, durable=True) as partial:
        with partial.open("wb") as copy:
            download(copy)
        if is_model and not task and (frozen := files.frozen_of(partial)):
            typer.echo(f"It leaves out {len(frozen):,} frozen tensors. --task RUN.toml adds them.", err=True)
        if is_model and ((pickled := target.suffix.lower() in (".pt", ".pth")) or task):
            _convert(partial, task, pickled=pickled)
    return typer.echo(target)
