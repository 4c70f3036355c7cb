"""Builds the agent of `lowtide agent` from its options."""

from __future__ import annotations

import socket
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from lowtide import fleet, processes, units
from lowtide.energy import PROFILES, NamedProfile
from lowtide.errors import LowtideError
from lowtide.messages import Name
from lowtide.settings import Duration, Settings
from lowtide.site import Site
from lowtide.validation import explain

if TYPE_CHECKING:
    from lowtide_agent.agent import Agent


class Options(BaseModel):
    name: Name | None
    index: int | None
    region: Name
    profile: NamedProfile | None
    device: str
    state: Path
    sleep: Duration
    monthly_cap: Annotated[int, BeforeValidator(units.parse_bytes)] | None = Field(alias="monthly-cap")

    def __init__(self, **options: object) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise LowtideError(f"--{explain(error)}") from None


def _site(settings: Settings, options: Options) -> Site:
    if options.index is None:
        site = Site(name=socket.gethostname(), seed=settings.run.seed)
    elif options.index < settings.fleet.clients:
        site = fleet.sites(settings)[options.index]
    else:
        raise LowtideError(f"--index must be below fleet.clients, which is {settings.fleet.clients}.")
    site.name = options.name or site.name
    return site


def build(settings: Settings, options: Options) -> Agent:
    state = options.state.expanduser().absolute()
    site = _site(settings, options)
    processes.require_torch()
    from lowtide.worker.trainer import load_trainer
    from lowtide.worker.worker import Worker
    from lowtide_agent.agent import Agent

    profile = options.profile
    if options.index is not None:
        processes.use_one_thread()
        profile = profile or fleet.profile_of(settings.fleet, options.index)
    trainer = load_trainer(settings, options.device)
    profile = profile or PROFILES["server" if trainer.device.type == "cpu" else "gpu-server"]
    worker = Worker(trainer, fleet.Member(site=site, region=options.region, profile=profile))
    say = partial(typer.echo, err=True)
    say(
        f"{site.name} in {options.region}: {worker.hello.client.samples} training samples on "
        f"{trainer.device}, with energy modelled at {profile.watts:g} W and {profile.gflops:g} GFLOP/s."
    )
    return Agent(
        worker=worker,
        state=state,
        note=say,
        problem=say,
        sleep_s=options.sleep,
        monthly_cap_bytes=options.monthly_cap,
    )
