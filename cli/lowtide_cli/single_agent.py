"""The agent of `lowtide agent`: it enrols, remembers its options, and serves."""

import gc
from functools import partial
from pathlib import Path

import typer

from lowtide import files, locks, plugins, processes
from lowtide.errors import LowtideError
from lowtide_agent import enrolment
from lowtide_agent.agent import Agent
from lowtide_agent.works import Works
from lowtide_cli import equipment
from lowtide_cli.agent_options import Choice, Options

_say = partial(typer.echo, err=True)


def _worker(options: Options) -> Works:
    """From the run file, the task's code and its data, as they are now."""
    workshop = equipment.workshop(options, settings := options.settings())
    meter = equipment.meter(options, workshop.gpu_uuid)
    worker = equipment.metered(equipment.worker(options, settings, workshop), meter, settings, _say)
    for problem in meter.problems:
        _say(problem)
    _say(
        f"{options.name} in {options.region}: {worker.hello.client.samples} training samples "
        f"from {options.run_file}, on {workshop.device}, with energy {equipment.energy_text(worker)}."
    )
    return worker


def _worker_again(options: Options) -> Works:
    settings = options.settings()
    plugins.forget(settings.task.entry, settings.base)
    gc.collect()
    return _worker(options)


def _agent(choice: Choice, ready_file: Path | None) -> Agent:
    options = choice.options
    gauge = equipment.gauge(options, _say)
    return Agent(
        worker=_worker(options),
        reload=partial(_worker_again, options),
        folder=choice.folder,
        note=_say,
        problem=_say,
        sleep_s=options.sleep,
        monthly_cap_bytes=options.monthly_cap,
        battery=gauge.spare if gauge else lambda: None,
        ready_file=ready_file,
    )


def serve(choice: Choice, ready_file: Path | None, *, enrol_only: bool) -> None:
    files.flag(ready_file, False)
    options, folder, invited = choice.options, choice.folder, choice.invited
    route = choice.route()
    if not options.region:
        raise LowtideError(equipment.NO_REGION)
    options.site(options.settings())
    processes.require_torch()
    try:
        lock = locks.lock_folder(folder)
    except LowtideError:
        raise LowtideError(
            f"An agent named {options.name!r} is already using {folder.parent}. "
            "Give this one another --name or --state."
        ) from None
    with lock:
        if invited:
            route = enrolment.enrol(folder, options.name, invited, route.address)
        choice.remember(worked=False)
        agent = _agent(choice, ready_file)
        choice.remember(worked=True)
        if enrol_only:
            typer.echo(f"Enrolled, with its options saved: {options.name}")  # edge/install reads this.
        elif not agent.serve(route):
            raise LowtideError("The run did not finish. The coordinator's output says why.")
