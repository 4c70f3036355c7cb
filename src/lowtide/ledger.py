"""The carbon ledger: every job's grams are reserved before it is sent and settled when it reports."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Literal

from pydantic import BaseModel

from lowtide.messages import Job, Message, Report
from lowtide.units import JOULES_PER_KWH

Outcome = Literal["open", "accepted", "unused", "refused", "failed", "declined", "lost"]

# A reservation is this many times the job's planned energy.
MARGIN = 1.1


def grams(energy_j: float, gco2_per_kwh: float) -> float:
    return energy_j / JOULES_PER_KWH * gco2_per_kwh


class Entry(Message):
    """One job's row. While it is open, `energy_j` is the reservation."""

    job: Job
    region: str
    time_s: float
    duration_s: float  # modelled
    gco2_per_kwh: float
    intensity_kind: str
    planned_j: float  # with a usual download
    reserved_j: float
    snapshot_j: float = 0.0  # what one more download of the model would take
    energy_j: float
    energy_kind: str = "reserved"
    transfer_j: float = 0.0  # the part of a reported figure that is for bytes, and is always modelled
    outcome: Outcome = "open"
    detail: str = ""
    bytes_up: int = 0
    bytes_down: int = 0
    dense_bytes_up: int = 0
    dense_bytes_down: int = 0
    report: Report | None = None
    norm: float = 0.0  # of an accepted update
    buffer_norms: tuple[float, ...] = ()  # and of each buffer's change

    @property
    def reserved_g(self) -> float:
        return grams(self.reserved_j, self.gco2_per_kwh)

    @property
    def grams(self) -> float:
        return grams(self.energy_j, self.gco2_per_kwh)


class Totals(BaseModel):
    carbon_g: float = 0.0
    overrun_g: float = 0.0  # the part of `carbon_g` that jobs used beyond their reservations
    energy_j: float = 0.0
    bytes_up: int = 0
    bytes_down: int = 0
    dense_bytes_up: int = 0
    dense_bytes_down: int = 0


class Ledger:
    """Sums are exact, so the ceiling holds to the last bit and the order of receipts changes nothing."""

    def __init__(self, budget_g: float | None, entries: Iterable[Entry] = ()) -> None:
        self.budget_g = budget_g
        self.open: dict[int, Entry] = {}
        self._reserved_g = Fraction()
        self._sums = dict.fromkeys(Totals.model_fields, Fraction())
        for entry in entries:
            if entry.outcome == "open":
                self._hold(entry)
            else:
                self._book(entry)

    @property
    def totals(self) -> Totals:
        """What has been settled."""
        return Totals.model_validate({name: float(value) for name, value in self._sums.items()})

    @property
    def reserved_g(self) -> float:
        return float(self._reserved_g)

    @property
    def charged_g(self) -> float:
        """Settled and reserved."""
        return float(self._sums["carbon_g"] + self._reserved_g)

    def available_g(self, *, keep_g: float = 0.0) -> float:
        """What can still be reserved while leaving `keep_g` untouched."""
        return math.inf if self.budget_g is None else float(self._room(self.budget_g, keep_g))

    def reserve(self, entry: Entry, *, keep_g: float = 0.0) -> bool:
        """Open `entry` if its grams fit. A job on zero-carbon power always does."""
        if self.budget_g is not None and entry.reserved_g > self._room(self.budget_g, keep_g):
            return False
        self._hold(entry)
        return True

    def settle(self, entry: Entry) -> None:
        """Replace an open reservation by what the job used, even if that is more."""
        self.release(entry.job.id)
        self._book(entry)

    def release(self, job_id: int) -> None:
        self._reserved_g -= Fraction(self.open.pop(job_id).reserved_g)

    def _room(self, budget_g: float, keep_g: float) -> Fraction:
        return max(
            Fraction(budget_g) - Fraction(keep_g) - self._sums["carbon_g"] - self._reserved_g, Fraction()
        )

    def _hold(self, entry: Entry) -> None:
        self.open[entry.job.id] = entry
        self._reserved_g += Fraction(entry.reserved_g)

    def _book(self, entry: Entry) -> None:
        derived = {"carbon_g": entry.grams, "overrun_g": max(entry.grams - entry.reserved_g, 0.0)}
        for name in self._sums:
            self._sums[name] += Fraction(derived[name] if name in derived else getattr(entry, name))
