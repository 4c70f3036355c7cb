"""From what the command line names, to the supply that a feed publishes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from lowtide.carbon import open_trace
from lowtide.errors import LowtideError
from lowtide.units import HOUR_S
from lowtide_feed.live import Live
from lowtide_feed.providers import Provider
from lowtide_feed.providers.electricity_maps import ElectricityMaps
from lowtide_feed.providers.watttime import WattTime
from lowtide_feed.replay import Replay
from lowtide_feed.settings import Supply

_PROVIDERS: dict[str, Callable[[str | None], Provider]] = {
    "electricitymaps": ElectricityMaps,
    "watttime": WattTime,
}


def open_supply(
    source: str, regions: Sequence[str], *, speed: float | None, start_s: float | None, url: str | None
) -> Supply:
    if provider := _PROVIDERS.get(source.lower().replace("-", "")):
        if (speed, start_s) != (None, None):
            raise LowtideError("--speed and --start are for replaying a trace. A provider keeps real time.")
        return Live(provider(url), regions)
    if url:
        raise LowtideError("--url is for electricity-maps or watttime. Leave it out.")
    trace = open_trace(source, Path())
    return Replay(trace.only(regions) if regions else trace, HOUR_S if speed is None else speed, start_s)
