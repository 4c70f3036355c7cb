"""What the engine sees of the power grid at one moment. Nothing here does I/O."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Origin = Literal["replayed", "live"]
Signal = Literal["average", "marginal", "unstated"]
Scope = Literal["direct", "life-cycle", "unstated"]

OFF_GRID = "off-grid"  # the region of a client that makes its own zero-carbon power
UNKNOWN_GCO2_PER_KWH = 1000.0  # about what a coal plant emits
MAX_GCO2_PER_KWH = 100_000.0
_UNKNOWN_MARKUP = 1.1


@dataclass(frozen=True)
class Provenance:
    """Where intensities come from, and what they count."""

    origin: Origin
    signal: Signal = "unstated"
    scope: Scope = "unstated"

    def __str__(self) -> str:
        if self.signal == self.scope == "unstated":
            return f"{self.origin}, kind unstated"
        return f"{self.origin}, {self.signal}, {self.scope}"


@dataclass(frozen=True)
class Reading:
    """A region's intensity now, and the spread of its known values over the 7 days up to now."""

    gco2_per_kwh: float
    known: bool
    week_mean: float | None = None
    week_low: float | None = None
    week_high: float | None = None
    fixed: bool = False

    @classmethod
    def fixed_at(cls, value: float) -> "Reading":
        return cls(value, True, value, value, value, fixed=True)


@dataclass(frozen=True)
class Grid:
    """Every region's reading at one grid time."""

    time_s: float
    readings: Mapping[str, Reading]
    provenance: Provenance
    # Each region's known values of the past week: when they started, and what they were.
    weeks: Mapping[str, tuple[Floats, Floats]] = field(compare=False, repr=False)
    # A live provider's own forecasts, as rows of start, end and intensity.
    forecasts: Mapping[str, Floats] = field(default_factory=dict, compare=False, repr=False)
    source: str = field(default="", compare=False)  # the provider or the file, if a feed passes it on

    def reading(self, region: str) -> Reading:
        """The region's reading. One that the source lacks is unknown, and priced high."""
        if region == OFF_GRID:
            return Reading.fixed_at(0.0)
        if region in self.readings:
            return self.readings[region]
        known = (reading.gco2_per_kwh for reading in self.readings.values() if reading.known)
        return Reading(unknown_price(known), known=False)

    def kind(self, region: str) -> str:
        """Where the region's reading comes from."""
        reading = self.reading(region)
        if reading.fixed:
            return OFF_GRID if region == OFF_GRID else "fixed"
        return str(self.provenance) if reading.known else "estimated"


def unknown_price(known_gco2_per_kwh: Iterable[float]) -> float:
    """An intensity above all the known ones, so that missing data never looks clean."""
    return max(UNKNOWN_GCO2_PER_KWH, _UNKNOWN_MARKUP * max(known_gco2_per_kwh, default=0.0))
