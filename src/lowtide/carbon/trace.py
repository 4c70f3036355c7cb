"""A history of grid intensities, held in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from lowtide.carbon.grid import Provenance
from lowtide.carbon.regions import not_among, resolve
from lowtide.carbon.series import Series
from lowtide.errors import LowtideError
from lowtide.units import WEEK_S, format_time


@dataclass(frozen=True, eq=False)
class Trace:
    """A series for each region. At least one has a value, unless they are live."""

    name: str
    series: Mapping[str, Series]
    provenance: Provenance

    @property
    def first_s(self) -> float:
        """The timestamp of the earliest value."""
        return min(float(series.starts_s[0]) for series in self._filled())

    @property
    def last_s(self) -> float:
        """The timestamp of the latest value."""
        return max(float(series.starts_s[-1]) for series in self._filled())

    @property
    def end_s(self) -> float:
        """When the last value stops holding."""
        return max(float(series.ends_s[-1]) for series in self._filled())

    @property
    def default_start_s(self) -> float:
        """A week after every region has begun, so that the past week is known, if the trace lasts so long."""
        begun_s = max(float(series.starts_s[0]) for series in self._filled())
        return begun_s + WEEK_S if begun_s + WEEK_S <= self.last_s else begun_s

    def check_start(self, time_s: float) -> None:
        if not self.first_s <= time_s < self.end_s:
            raise LowtideError(
                f"The start {format_time(time_s)} lies outside the grid history ({self.name}). "
                f"Choose a start from {format_time(self.first_s)} to {format_time(self.last_s)}."
            )

    def only(self, names: Iterable[str]) -> "Trace":
        known, kept = [region for region, series in self.series.items() if len(series)], {}
        for name in names:
            if (region := resolve(name, known)) is None:
                raise LowtideError(f"{self.name} has {not_among(name, known)}")
            kept[region] = self.series[region]
        return replace(self, series=kept)

    def _filled(self) -> list[Series]:
        return [series for series in self.series.values() if len(series)]
