"""The energy of one piece of work. Sensors are read only while it lasts, so an idle agent costs nothing."""

import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from lowtide_agent.meters.sensor import Sensor
from lowtide_agent.meters.sharing import Seat


class _Sample(NamedTuple):
    time_s: float
    values: list[float]
    shares: list[float]


class Measurement:
    """If a sensor fails at any point, `fault` says how, and `energy_j` is not to be used."""

    def __init__(self, sensors: Sequence[Sensor], expected_w: float) -> None:
        self._sensors, self._stack, self._over = sensors, ExitStack(), threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._began_s = time.monotonic()
        self._known = self._began_s, 0.0, expected_w  # a time, the energy until then, and the mean power
        self.fault = ""

    def __enter__(self) -> "Measurement":
        try:
            self._seats = [
                self._stack.enter_context(closing(Seat(sensor.anchor))) for sensor in self._sensors
            ]
            self._last = self._sample()
        except (OSError, ValueError) as error:
            self.fault = str(error)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._stack:
            self._over.set()
            self._thread.join()

    @property
    def energy_j(self) -> float:
        return self._known[1]

    @property
    def watts(self) -> float:
        return self._known[2]

    def so_far_j(self) -> float:
        """With a guess at the time since the last reading."""
        time_s, energy_j, watts = self._known
        return energy_j + watts * (time.monotonic() - time_s)

    def _sample(self) -> _Sample:
        values = [sensor.read() for sensor in self._sensors]
        return _Sample(time.monotonic(), values, [seat.share() for seat in self._seats])

    def _follow(self) -> None:
        """Counters are followed too, since they wrap and since other agents come and go."""
        over, period_s = False, max(sensor.period_s for sensor in self._sensors)
        while not (over or self.fault):
            over = self._over.wait(period_s)
            try:
                self._add(self._sample())
            except (OSError, ValueError) as error:
                self.fault = str(error)

    def _add(self, now: _Sample) -> None:
        last, self._last = self._last, now
        energy_j = self.energy_j + sum(
            sensor.energy_j(last.values[i], now.values[i], now.time_s - last.time_s)
            * (last.shares[i] + now.shares[i])
            / 2
            for i, sensor in enumerate(self._sensors)
        )
        self._known = now.time_s, energy_j, energy_j / (now.time_s - self._began_s) or self.watts
