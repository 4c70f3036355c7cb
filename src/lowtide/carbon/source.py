"""The interface to carbon data, and its simplest form: a trace in memory."""

from typing import Protocol

from lowtide.carbon.grid import Grid
from lowtide.carbon.series import grid_at
from lowtide.carbon.trace import Trace
from lowtide.errors import LowtideError


class SourceUnavailable(LowtideError):
    """The source cannot answer now, but may later. The text says why."""


class Source(Protocol):
    @property
    def name(self) -> str:
        """Safe to print and to store: it holds no password."""

    def regions(self) -> list[str]:
        """The regions' names, sorted."""

    def start_s(self, wanted_s: float | None) -> float | None:
        """Where a run that keeps its own clock is to begin, or None if the source keeps the clock."""

    def now(self) -> float | None:
        """Grid time, or None if the source has no clock and the caller keeps one."""

    def grid(self, time_s: float) -> Grid:
        """What was known at `time_s`, and nothing later."""

    def close(self) -> None: ...


class TraceSource:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.name = trace.name

    def regions(self) -> list[str]:
        return sorted(self.trace.series)

    def start_s(self, wanted_s: float | None) -> float:
        if wanted_s is None:
            return self.trace.default_start_s
        self.trace.check_start(wanted_s)
        return wanted_s

    def now(self) -> float | None:
        return None

    def grid(self, time_s: float) -> Grid:
        return grid_at(time_s, self.trace.series, self.trace.provenance)

    def close(self) -> None:
        """The file was closed as soon as it was read."""
