"""Holds an agent to its monthly cap on bytes: which jobs fit, and when to stay off the link."""

import time
from pathlib import Path

from lowtide.errors import LowtideError
from lowtide.messages import Job
from lowtide.units import HOUR_S, format_bytes
from lowtide_agent.byte_cap.count import ByteCount
from lowtide_agent.byte_cap.tollgate import HEADROOM_BYTES, Tollgate, on_the_wire

LONGEST_PAUSE_S = 300.0  # between dials, since each costs bytes
_MESSAGE_BYTES = 8192  # for a job's other messages, or for joining and declining one
LEAST_BYTES = HEADROOM_BYTES + 4 * _MESSAGE_BYTES


class Spent(Exception):
    """Nothing more can be done this month."""


class CapTooLow(LowtideError):
    """Nor could anything be done next month."""


class ByteCap:
    def __init__(self, folder: Path, target: tuple[str, int], cap_bytes: int) -> None:
        self.count = ByteCount(folder / "allowance.json", cap_bytes)
        self._gate = Tollgate(target, self.count)
        self.address = self._gate.address

    @property
    def fault(self) -> str:
        """Why the last dial failed. gRPC, which dials only the tollgate, cannot tell."""
        return self._gate.fault

    def close(self) -> None:
        self._gate.close()
        self.count.close()

    def check(self) -> None:
        if self._gate.spare_bytes < _MESSAGE_BYTES:
            raise Spent

    def fits(self, job: Job) -> bool:
        return self._needed_bytes(job) <= self._gate.spare_bytes

    def rule_out(self, job: Job) -> Exception:
        """Why to stop, once a job has been declined."""
        needed_bytes = self._needed_bytes(job) + HEADROOM_BYTES + _MESSAGE_BYTES
        if needed_bytes <= self.count.cap_bytes:
            return Spent()
        return CapTooLow(
            f"One job may take {format_bytes(needed_bytes)}, which is over --monthly-cap. Raise it."
        )

    def await_renewal(self) -> None:
        renews_s = self.count.renews_s
        while (left_s := renews_s - time.time()) > 0:
            time.sleep(min(left_s, HOUR_S))  # A suspended machine's sleep does not count the time.

    def _needed_bytes(self, job: Job) -> int:
        return on_the_wire(job.download_bytes + job.most_upload_bytes) + _MESSAGE_BYTES
