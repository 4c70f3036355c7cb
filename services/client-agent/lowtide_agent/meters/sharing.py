"""Counts the agents that are working behind one sensor, so that each takes only its share.

Each holds a read lock on a random byte of the sensor's own file. That needs no shared folder and no right
to write, works between users, and ends when its holder dies.
"""

import fcntl
import os
import secrets
import struct
from pathlib import Path

_FLOCK = struct.Struct("hhqqi4x")
_BYTES = 1 << 62


class Seat:
    def __init__(self, anchor: Path) -> None:
        self._file = anchor.open("rb", buffering=0)
        self._ask(fcntl.F_OFD_SETLK, fcntl.F_RDLCK, secrets.randbelow(_BYTES), 1)

    def close(self) -> None:
        self._file.close()

    def share(self) -> float:
        return 1 / (1 + self._others(0, _BYTES))

    def _others(self, start: int, stop: int) -> int:
        if start >= stop:
            return 0
        kind, _, held, length, _ = self._ask(fcntl.F_OFD_GETLK, fcntl.F_WRLCK, start, stop - start)
        if kind == fcntl.F_UNLCK or length != 1:
            return 0
        return 1 + self._others(start, held) + self._others(held + 1, stop)

    def _ask(self, command: int, kind: int, start: int, length: int) -> tuple[int, ...]:
        return _FLOCK.unpack(
            fcntl.fcntl(self._file, command, _FLOCK.pack(kind, os.SEEK_SET, start, length, 0))
        )
