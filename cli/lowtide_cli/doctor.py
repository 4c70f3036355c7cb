"""The checks of `lowtide doctor`. Each says what it found and, if that is not well, how to mend it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from lowtide.errors import LowtideError
from lowtide.settings import Settings, TaskSection
from lowtide.units import counted, format_duration, format_time
from lowtide_agent import battery, contact
from lowtide_agent.metered import trial
from lowtide_agent.meters import Meter
from lowtide_agent.works import Works
from lowtide_cli import equipment
from lowtide_cli.agent_options import Choice, Options
from lowtide_cli.showing import Finding

MOST_CLOCK_ERROR_S = 120
_SET_THE_CLOCK = "Run `sudo timedatectl set-ntp true`. With no network time, fit a clock with a battery."


@dataclass(frozen=True)
class _Trained:
    worker: Works
    settings: Settings
    gpu_uuid: str | None
    text: str


def _train(options: Options, settings: Settings) -> _Trained:
    workshop = equipment.workshop(options, settings)
    worker = equipment.worker(options, settings, workshop)
    time_s, _ = trial(worker, worker.model(), 1, settings.training.batch_size)
    import torch

    text = f"PyTorch {torch.__version__} took a training step on {workshop.device} in {time_s:.2f} s."
    return _Trained(worker, settings, workshop.gpu_uuid, text)


def _torch_and_data(options: Options) -> tuple[list[Finding], _Trained | None]:
    """If the site's own task fails, the bundled one shows whether PyTorch is to blame."""
    try:
        trained = _train(options, options.settings())
    except LowtideError as error:
        data = Finding("data", "failed", f"{error} Mend that, or name this site's own run file.")
    else:
        client = trained.worker.hello.client
        text = f"{counted(client.samples, 'training sample')} and {client.heldout_samples:,} held out."
        advice = "" if client.heldout_samples else " Hold some out, or this site cannot score the model."
        data = Finding("data", "note" if advice else "ok", text + advice)
        return [Finding("torch", "ok", trained.text), data], trained
    try:
        trained = _train(options.model_copy(update={"index": None}), Settings(task=TaskSection()))
    except (LowtideError, ImportError, OSError) as error:
        fix = "Install a PyTorch built for this device, as `edge/install` does, or choose another --device."
        unchecked = Finding("data", "note", "It cannot be checked without PyTorch.")
        return [Finding("torch", "failed", f"{error} {fix}"), unchecked], None
    return [Finding("torch", "ok", trained.text), data], trained


def _meter(meter: Meter, trained: _Trained | None) -> Finding:
    if trained:
        worker = equipment.metered(trained.worker, meter, trained.settings, meter.problems.append)
        measured, text = bool(worker.hello.client.meter), f"Energy is {equipment.energy_text(worker)}."
    else:
        measured, text = bool(meter.sensors), f"Found: {meter.name or 'none'}."
    advice = meter.problems or (
        [] if measured else ["Fit an INA219 to measure it, or declare the draw with --profile."]
    )
    return Finding("meter", "note" if advice else "ok", " ".join([text, *advice]))


def _battery(options: Options) -> Finding:
    try:
        gauge = equipment.gauge(options, lambda _: None)
    except LowtideError as error:
        return Finding("battery", "failed", str(error))
    if gauge is None:
        return Finding("battery", "ok", "None is followed. For one that Linux does not know, see --battery.")
    gauge.close()
    if gauge.fault:
        return Finding("battery", "failed", f"{gauge.fault} Mend that, or give --battery off.")
    if (charge := gauge.charge) is None:
        return Finding("battery", "ok", "On mains power now.")
    text, advice = f"At {charge.level:.0%}, with a reserve of {options.reserve:.0%}.", []
    if not (options.battery_wh or charge.capacity_wh):
        advice.append(f"It is taken to hold {battery.ASSUMED_WH:g} Wh. Give its size with --battery-wh.")
    if charge.level <= options.reserve:
        advice.append("It will get no jobs until it has charged, or --reserve is lower.")
    return Finding("battery", "note" if advice else "ok", " ".join([text, *advice]))


def _clock(founded_s: float | None, error_s: float | None) -> Finding:
    now = f"It is {format_time(time.time())} here"
    if founded_s and time.time() < founded_s:
        return Finding(
            "clock", "failed", f"{now}, before the coordinator's certificate was made. {_SET_THE_CLOCK}"
        )
    if error_s is None:
        return Finding(
            "clock", "note", f"{now}. Only an enrolled agent can compare that with its coordinator."
        )
    if abs(error_s) > MOST_CLOCK_ERROR_S:
        way = "ahead of" if error_s > 0 else "behind"
        return Finding(
            "clock", "note", f"{now}, {format_duration(abs(error_s))} {way} the coordinator. {_SET_THE_CLOCK}"
        )
    return Finding(
        "clock", "ok", f"Within {format_duration(max(round(abs(error_s)), 1))} of the coordinator's."
    )


def _clock_and_route(choice: Choice) -> list[Finding]:
    try:
        route = choice.route()
    except LowtideError as error:
        return [_clock(None, None), Finding("route", "failed", str(error))]
    try:
        error_s = contact.clock_error_s(route, enrolled=not choice.invited)
    except LowtideError as error:
        return [_clock(contact.founded_s(route), None), Finding("route", "failed", str(error))]
    text = f"The coordinator at {route.address} answers, and proves who it is."
    if not choice.options.region:
        found = Finding("route", "failed", f"{text} {equipment.NO_REGION}")
    elif choice.invited:
        found = Finding("route", "note", f"{text} Only enrolling shows whether the join string still works.")
    else:
        found = Finding("route", "ok", text)
    return [_clock(contact.founded_s(route), error_s), found]


def examine(choice: Choice) -> Iterator[Finding]:
    findings, trained = _torch_and_data(choice.options)
    yield from findings
    yield _meter(equipment.meter(choice.options, trained.gpu_uuid if trained else None), trained)
    yield _battery(choice.options)
    yield from _clock_and_route(choice)
