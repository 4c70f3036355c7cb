"""Regions whose intensity never changes, such as a site with its own solar or a contract for its power."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

from lowtide.carbon.grid import Grid, Provenance, Reading
from lowtide.carbon.regions import canonical
from lowtide.carbon.source import Source


class NoGrid:
    """The source of a real fleet whose intensities are all fixed. It keeps real time."""

    name = "carbon.fixed"

    def regions(self) -> list[str]:
        return []

    def start_s(self, wanted_s: float | None) -> None:
        return None

    def now(self) -> float:
        return time.time()

    def grid(self, time_s: float) -> Grid:
        return Grid(time_s, {}, Provenance("live"), {})

    def close(self) -> None:
        """It holds nothing open."""


class WithFixed:
    def __init__(self, source: Source, gco2_per_kwh: Mapping[str, float]) -> None:
        self._source = source
        self._readings = {canonical(name): Reading.fixed_at(value) for name, value in gco2_per_kwh.items()}
        self.name = source.name

    def regions(self) -> list[str]:
        return sorted({*(known := self._source.regions()), *self._among(known)})

    def start_s(self, wanted_s: float | None) -> float | None:
        return self._source.start_s(wanted_s)

    def now(self) -> float | None:
        return self._source.now()

    def grid(self, time_s: float) -> Grid:
        grid = self._source.grid(time_s)
        return replace(grid, readings={**grid.readings, **self._among(grid.readings)})

    def close(self) -> None:
        self._source.close()

    def _among(self, known: Iterable[str]) -> dict[str, Reading]:
        """Under the source's own spelling, for a region that it has too."""
        spellings = {region.casefold(): region for region in known}
        return {spellings.get(name.casefold(), name): reading for name, reading in self._readings.items()}
