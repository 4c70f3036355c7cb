"""The two things that hardware can tell: the power now, or the energy so far."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lowtide.errors import LowtideError


class Unusable(LowtideError):
    """There is a meter, but it cannot be read or believed. The text says how to mend that."""


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """Of watts."""

    name: str
    anchor: Path  # a file that every agent that uses this sensor would name
    read: Callable[[], float]  # raises OSError or ValueError if it fails
    period_s: float = 0.1

    def energy_j(self, before: float, after: float, elapsed_s: float) -> float:
        return (abs(before) + abs(after)) / 2 * elapsed_s


@dataclass(frozen=True, kw_only=True)
class Counter(Sensor):
    """Of joules."""

    wraps_at_j: float | None = None

    def energy_j(self, before: float, after: float, elapsed_s: float) -> float:
        if after >= before:
            return after - before
        if not self.wraps_at_j:
            raise ValueError("its count went backwards")
        return after - before + self.wraps_at_j


def _scaled(path: Path, factor: float) -> float:
    return int(path.read_bytes()) * factor


def reader(path: Path, factor: float) -> Callable[[], float]:
    """Of a file that holds a whole number."""
    try:
        _scaled(path, factor)
    except PermissionError:
        raise Unusable(
            f"Only root may read {path}. To let the agent, put the line `z {path} 0440 root GROUP` in "
            "/etc/tmpfiles.d/lowtide.conf, with its user's group, and run `sudo systemd-tmpfiles --create`."
        ) from None
    return partial(_scaled, path, factor)
