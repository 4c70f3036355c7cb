"""The agent of `lowtide agent`: its options, which it remembers, its enrolment, and its worker."""

from __future__ import annotations

import json
import socket
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from lowtide import addresses, files, fleet, invitation, locks, processes, runfile, units
from lowtide.energy import PROFILES, NamedProfile
from lowtide.errors import LowtideError
from lowtide.messages import Name
from lowtide.settings import Duration, Settings
from lowtide.site import Site
from lowtide.validation import explain
from lowtide_agent import enrolment
from lowtide_agent.agent import Agent

if TYPE_CHECKING:
    from lowtide.worker.worker import Worker

_OPTIONS = "options.json"
_say = partial(typer.echo, err=True)


def _cap(text: str) -> int | None:
    return None if text.lower() == "none" else units.parse_bytes(text)


class Options(BaseModel):
    format: Literal[1]
    run_file: Path = Field(alias="run-file")
    overrides: list[str] = Field([], alias="set")
    name: Name
    index: int | None = None
    region: Name
    coordinator: str | None = None
    profile: NamedProfile | None = None
    device: str = "auto"
    sleep: Duration = 0.0
    monthly_cap: Annotated[int | None, BeforeValidator(_cap)] = Field(None, alias="monthly-cap")


def _remembered(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        raise LowtideError(f"Cannot read {path}. Delete it, and give the agent's options again.") from None


def _name(state: Path, given: dict[str, Any]) -> str:
    """With no hint, it is the one agent that has enrolled from here."""
    if "name" in given:
        return str(given["name"])
    if "index" in given:
        return _site(
            runfile.load(given.get("run-file", Path("run.toml")), given.get("set", ())), given["index"]
        ).name
    known = sorted(str(_remembered(path).get("name")) for path in state.glob(f"*/{_OPTIONS}"))
    if len(known) > 1:
        raise LowtideError(f"{state} holds several agents. Choose with --name: {', '.join(known)}.")
    return known[0] if known else socket.gethostname()


def _site(settings: Settings, index: int | None) -> Site:
    if index is None:
        return Site(name=socket.gethostname(), seed=settings.run.seed)
    if index >= settings.fleet.clients:
        raise LowtideError(f"--index must be below fleet.clients, which is {settings.fleet.clients}.")
    return fleet.sites(settings)[index]


def _options(chosen: dict[str, Any]) -> Options:
    if "region" not in chosen:
        raise LowtideError(
            "--region is missing. It is this site's grid as the carbon source names it, such as PGE. "
            "`lowtide token --region` puts it in the join string."
        )
    try:
        return Options.model_validate(chosen)
    except ValidationError as error:
        raise LowtideError(f"--{explain(error)}") from None


def _worker(settings: Settings, site: Site, options: Options) -> Worker:
    from lowtide.worker.trainer import load_trainer
    from lowtide.worker.worker import Worker

    profile = options.profile
    if options.index is not None:
        processes.use_one_thread()
        profile = profile or fleet.profile_of(settings.fleet, options.index)
    trainer = load_trainer(settings, options.device)
    profile = profile or PROFILES["server" if trainer.device.type == "cpu" else "gpu-server"]
    worker = Worker(trainer, fleet.Member(site=site, region=options.region, profile=profile))
    _say(
        f"{site.name} in {options.region}: {worker.hello.client.samples} training samples on "
        f"{trainer.device}, with energy modelled at {profile.watts:g} W and {profile.gflops:g} GFLOP/s."
    )
    return worker


def serve(state: Path, join: str | None, given: dict[str, Any]) -> bool:
    """What is `given` now counts over the join string, and that over what was given before."""
    invited, name = invitation.read(join) if join else None, _name(state, given)
    folder = enrolment.folder_of(state, name)
    chosen = {"format": 1, "name": name, "run-file": Path("run.toml").absolute()} | _remembered(
        folder / _OPTIONS
    )
    if invited:
        chosen |= {"coordinator": None} | ({"region": invited.region} if invited.region else {})
    elif not enrolment.saved(folder):
        raise LowtideError(f"{name} is not enrolled. Give --join a string from `lowtide token`.")
    options = _options(chosen := chosen | given)
    settings = runfile.load(options.run_file, options.overrides)
    site = _site(settings, options.index)
    site.name, address = name, options.coordinator and str(addresses.parse(options.coordinator))
    processes.require_torch()
    try:
        lock = locks.lock_folder(folder)
    except LowtideError:
        raise LowtideError(
            f"An agent named {name!r} is already using {state}. Give this one another --name or --state."
        ) from None
    with lock:
        route = enrolment.enrol(folder, name, invited, address) if invited else enrolment.saved(folder)
        assert route is not None
        files.write_secret(folder / _OPTIONS, json.dumps(chosen, default=str))
        agent = Agent(
            worker=_worker(settings, site, options),
            folder=folder,
            note=_say,
            problem=_say,
            sleep_s=options.sleep,
            monthly_cap_bytes=options.monthly_cap,
        )
        return agent.serve(route.model_copy(update={"address": address or route.address}))
