"""From an agent's options to its worker, meter and battery. `agent` and `doctor` both set up this way."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from lowtide import fleet, processes
from lowtide.energy import PROFILES, Profile
from lowtide.settings import Settings
from lowtide_agent import battery, sysfs
from lowtide_agent.metered import Metered
from lowtide_agent.meters import Meter, find_meter
from lowtide_agent.meters.sensor import Unusable
from lowtide_agent.works import Works
from lowtide_cli.agent_options import Options

if TYPE_CHECKING:
    from lowtide.worker.workshop import Workshop

NO_REGION = (
    "--region is missing. It is this site's grid, such as CISO or us-east-1. "
    "`lowtide token --region` puts it in the join string."
)
_BOARDS = {"Pi 5": "raspberry-pi-5", "Module 5": "raspberry-pi-5", "Raspberry": "raspberry-pi-4"}
_BOARDS |= dict.fromkeys(("Jetson", "Orin", "Xavier"), "jetson-orin-nano")


def workshop(options: Options, settings: Settings) -> Workshop:
    processes.require_torch()
    from lowtide.worker.workshop import Workshop

    if options.index is not None:
        processes.use_one_thread()
    return Workshop(settings, options.device)


def _profile(options: Options, settings: Settings, *, on_gpu: bool) -> Profile:
    board = sysfs.board()
    usual = next(
        (name for words, name in _BOARDS.items() if words in board), "gpu-server" if on_gpu else "server"
    )
    profile = PROFILES[usual] if options.index is None else fleet.profile_of(settings.fleet, options.index)
    return (options.profile or profile).model_copy(
        update=options.model_dump(include={"idle_watts", "pue"}, exclude_none=True)
    )


def worker(options: Options, settings: Settings, workshop: Workshop) -> Works:
    profile = _profile(options, settings, on_gpu=workshop.device.type != "cpu")
    return workshop.worker(
        fleet.Member(site=options.site(settings), region=options.region or "?", profile=profile)
    )


def meter(options: Options, gpu_uuid: str | None) -> Meter:
    if options.meter == "off":
        return Meter()
    address = None if options.meter == "auto" else options.meter
    return find_meter(gpu_uuid=gpu_uuid, shunt_ohms=options.shunt, address=address)


def metered(plain: Works, found: Meter, settings: Settings, problem: Callable[[str], None]) -> Works:
    """If the meter turns out to be no use, that joins its problems."""
    try:
        return Metered(plain, found, settings.training.batch_size, problem) if found.sensors else plain
    except Unusable as error:
        found.problems.append(str(error))
        return plain


def energy_text(works: Works) -> str:
    client = works.hello.client
    kind = f"measured by the {client.meter} meter," if client.meter else "modelled"
    return f"{kind} at {client.profile.watts:.3g} W and {client.profile.gflops:.3g} GFLOP/s"


def gauge(options: Options, problem: Callable[[str], None]) -> battery.Gauge | None:
    if not (read := battery.find_reader(options.battery, options.run_file.parent)):
        return None
    return battery.Gauge(read, capacity_wh=options.battery_wh, reserve=options.reserve, problem=problem)
