"""Moves what is too large for one message: in chunks, a few at a time, and on from where it was cut."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from lowtide import wire
from lowtide.downloads import Download
from lowtide.wire import coordinator_pb2 as pb

# A transfer that moves no chunk for this long gives its turn up. Its agent will take it up again.
STALL_S = 120.0

_Result = TypeVar("_Result")


async def _unless_stalled(step: Awaitable[_Result]) -> _Result:
    """Cancels the transfer if it is. `wait_for` would at times swallow any other cancellation."""
    task = asyncio.current_task()
    assert task is not None
    timer = asyncio.get_running_loop().call_later(STALL_S, task.cancel)
    try:
        return await step
    finally:
        timer.cancel()


@dataclass(frozen=True)
class _Upload:
    digest: str
    size: int
    path: Path
    lock: threading.Lock = field(default_factory=threading.Lock)

    def append(self, offset: int, data: bytes) -> bool:
        """Bytes that are there never change, so no agent can alter a payload once it has been checked."""
        with self.lock, self.path.open("r+b") as file:
            if offset > (size := file.seek(0, 2)):
                return False
            file.write(data[size - offset :])
        return True


class Transfers:
    def __init__(self, spool: Path, most: int) -> None:
        self._spool = spool
        self._turns = asyncio.Semaphore(most)
        self._uploads: dict[int, _Upload] = {}
        self._moving: dict[int, asyncio.Task[None]] = {}
        self._count = 0

    def cut(self, job_id: int) -> None:
        if task := self._moving.pop(job_id, None):
            task.cancel()

    async def send(
        self, job_id: int, download: Download, offset: int, write: Callable[[pb.Chunk], Awaitable[None]]
    ) -> None:
        async def move() -> None:
            chunks = download.chunks(offset, wire.chunk_bytes(download.size))
            while data := await asyncio.to_thread(next, chunks, b""):
                await _unless_stalled(write(pb.Chunk(data=data)))

        await self._in_turn(job_id, move)

    def expect(self, job_id: int, digest: str, size: int, open_jobs: Collection[int]) -> Path | int:
        """The payload's file, which is then the caller's. Or, until it is whole, how much of it has come."""
        upload = self._uploads.get(job_id)
        if upload is None or (upload.digest, upload.size) != (digest, size):
            if upload:
                upload.path.unlink(missing_ok=True)
            self._count += 1
            self._uploads = {key: other for key, other in self._uploads.items() if key in open_jobs}
            upload = self._uploads[job_id] = _Upload(digest, size, self._spool / str(self._count))
        upload.path.touch()
        received = upload.path.stat().st_size
        return received if received < size else self._uploads.pop(job_id).path

    async def receive(self, first: pb.UploadPart, rest: AsyncIterator[pb.UploadPart]) -> None:
        """Stops at the first part that does not fit. The next receipt then says where to go on from."""

        async def move() -> None:
            upload, part = self._uploads.get(first.job.job_id), first
            while upload and (data := part.data) and part.offset + len(data) <= upload.size:
                if not await asyncio.to_thread(upload.append, part.offset, data):
                    return
                part = await _unless_stalled(anext(rest, pb.UploadPart()))

        await self._in_turn(first.job.job_id, move)

    async def _in_turn(self, job_id: int, move: Callable[[], Awaitable[None]]) -> None:
        """A job's new transfer ends its last, so no agent holds more than one turn."""

        async def in_turn() -> None:
            async with self._turns:
                await move()

        self.cut(job_id)
        task = self._moving[job_id] = asyncio.create_task(in_turn())
        try:
            await asyncio.wait([task])
        finally:
            if self._moving.get(job_id) is task:
                self.cut(job_id)
        if task.cancelled():
            raise asyncio.TimeoutError
        task.result()
