"""What a publisher's files leave unsaid, and the columns by which each is known."""

import re
from dataclasses import dataclass

from lowtide.carbon import regions
from lowtide.carbon.formats.headings import GRAMS_PER_POUND
from lowtide.carbon.formats.table import Table
from lowtide.carbon.grid import Scope, Signal
from lowtide.errors import LowtideError


@dataclass(frozen=True, kw_only=True)
class Publisher:
    region: str | None = None
    grams_per_unit: float | None = None
    signal: Signal = "unstated"
    scope: Scope = "unstated"


def publisher_of(table: Table) -> Publisher:
    names, stem = set(table.keywords), table.path.name.partition(".")[0]
    region, said = regions.in_file_name(stem), f"{stem} {' '.join(names)}".lower()
    if {"zoneid", "datetimeutc"} <= names:  # Electricity Maps
        return Publisher(signal="average")
    if "actualcarbonintensitygco2perkwh" in names or {"actual", "forecast", "index"} <= names:  # NESO
        return Publisher(region="GB", grams_per_unit=1.0, signal="average", scope="direct")
    # These name their files after the region, in capitals.
    own = next(iter(re.findall(r"^[A-Z]{2,}(?:[_-](?![AM]OER)[A-Z]+)*(?![^\W_])", stem)), None)
    if any(name.endswith("permwhforelectricity") for name in names):  # Open Grid Emissions
        return Publisher(region=region or own, signal="average", scope="direct")
    if {"utctime", "carbonintensity"} <= names:  # CarbonCast
        scope: Scope = "life-cycle" if "lifecycle" in said else "direct" if "direct" in said else "unstated"
        return Publisher(region=region or own, grams_per_unit=1.0, signal="average", scope=scope)
    if names & {"pointtime", "moer"}:  # WattTime
        if "health" in said:
            raise LowtideError(f"{table.path} holds damage to health. Download the signal co2_moer instead.")
        signal: Signal = "average" if "aoer" in said else "marginal"
        return Publisher(
            region=own or region, grams_per_unit=GRAMS_PER_POUND / 1000, signal=signal, scope="direct"
        )
    return Publisher(region=region)
