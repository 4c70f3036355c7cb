"""A cap on the bytes that an agent moves in a calendar month, by UTC. The count outlives restarts."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from pydantic import BaseModel, ValidationError

from lowtide import files
from lowtide.databases import is_disk_trouble
from lowtide.errors import LowtideError
from lowtide.units import calendar_span_s

# Bytes are written down ahead of their use, by this or a thousandth of the cap,
# so that a crash can only overstate the count, unless the disk is full.
_ADVANCE_BYTES = 1 << 16


class _Usage(BaseModel):
    format: int = 1
    renews_s: float = 0.0
    used_bytes: int = 0


class ByteCount:
    def __init__(self, path: Path, cap_bytes: int, clock: Callable[[], float] = time.time) -> None:
        self.cap_bytes = cap_bytes
        self._path, self._clock = path, clock
        self._lock = threading.RLock()
        try:
            self._usage = _Usage.model_validate_json(path.read_bytes()) if path.exists() else _Usage()
        except ValidationError:
            raise LowtideError(
                f"Cannot read this month's count of bytes. To start it anew, delete {path}."
            ) from None
        self._saved_bytes = self._usage.used_bytes

    @property
    def left_bytes(self) -> int:
        return self.cap_bytes - self._current().used_bytes

    @property
    def renews_s(self) -> float:
        return self._current().renews_s

    def spend(self, size: int) -> None:
        with self._lock:
            usage = self._current()
            usage.used_bytes += size
            if usage.used_bytes > self._saved_bytes:
                self._save(usage.used_bytes + max(_ADVANCE_BYTES, self.cap_bytes // 1000))

    def close(self) -> None:
        with self._lock:
            self._save(self._current().used_bytes)

    def _current(self) -> _Usage:
        # A clock that jumps back, as a Pi's does on booting, renews nothing.
        with self._lock:
            if (now_s := self._clock()) >= self._usage.renews_s:
                self._usage, self._saved_bytes = _Usage(renews_s=calendar_span_s(now_s, "month")[1]), 0
            return self._usage

    def _save(self, used_bytes: int) -> None:
        ahead = self._usage.model_copy(update={"used_bytes": used_bytes})
        try:
            files.write_whole(self._path, ahead.model_dump_json().encode(), durable=True)
        except OSError as error:
            if is_disk_trouble(error):
                return  # It counts on in memory, so that a finished job can still be delivered.
            raise
        self._saved_bytes = used_bytes
