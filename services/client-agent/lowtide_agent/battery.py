"""Follows a device's battery, and says how much of it is there to spend above the reserve."""

import threading
import time
from collections.abc import Callable
from functools import partial
from numbers import Real
from pathlib import Path

from lowtide import plugins
from lowtide.errors import LowtideError, blame
from lowtide.messages import Battery
from lowtide.units import HOUR_S
from lowtide_agent import power_supply
from lowtide_agent.power_supply import Charge

POLL_S = 2.0
STALE_S = 60.0
ASSUMED_WH = 10.0  # about one small cell, for a battery that gives only a percentage
_SILENT = "The battery's reader has not answered."
FLAT = Battery(charge_j=0, capacity_j=1)

Read = Callable[[], Charge | None]


def _from_user(read: Callable[[], object]) -> Charge | None:
    if (level := read()) is None:
        return None
    if isinstance(level, bool) or not (isinstance(level, Real) and 0 <= float(level) <= 1):
        raise LowtideError(f"The battery's reader gave {level!r:.40}. It must give 0 to 1, or None on mains.")
    return Charge(float(level), None)


def find_reader(name: str, base: Path) -> Read | None:
    """For "auto", "off", or a function of the user's own."""
    if name.lower() in ("auto", "off"):
        return power_supply.read if name.lower() == "auto" and power_supply.has_battery() else None
    if ":" not in name:
        raise LowtideError('--battery is "auto", "off", or your own function, such as "solar.py:level".')
    return partial(_from_user, plugins.find(name, key="--battery", builtin={}, base=base))


class Gauge:
    """A reader that fails or hangs counts as a flat battery. In its own thread, it holds nothing up."""

    def __init__(
        self, read: Read, *, capacity_wh: float | None, reserve: float, problem: Callable[[str], None]
    ) -> None:
        self._read, self._capacity_wh, self._reserve, self._problem = read, capacity_wh, reserve, problem
        self.charge: Charge | None = None
        self.fault, self._told = _SILENT, False
        self._read_s, self._tried, self._closed = 0.0, threading.Event(), threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()
        self._tried.wait(5 * POLL_S)

    def close(self) -> None:
        self._closed.set()

    def spare(self) -> Battery | None:
        """None on mains power."""
        fault = self.fault or (_SILENT if time.monotonic() - self._read_s > STALE_S else "")
        if fault and not self._told:
            self._problem(f"{fault.rstrip('.')}. The battery counts as flat until that is mended.")
        self._told = bool(fault)
        if fault:
            return FLAT
        if (charge := self.charge) is None:
            return None
        capacity_j = (self._capacity_wh or charge.capacity_wh or ASSUMED_WH) * HOUR_S
        return Battery(
            charge_j=max(0.0, charge.level - self._reserve) * capacity_j,
            capacity_j=(1 - self._reserve) * capacity_j,
        )

    def _follow(self) -> None:
        while True:
            try:
                with blame("Reading the battery"):
                    self.charge = self._read()
                self._read_s, self.fault = time.monotonic(), ""
            except LowtideError as error:
                self.fault = str(error)
            self._tried.set()
            if self._closed.wait(POLL_S):
                return
