"""Moves what is too large for one message: in chunks, a few at a time, and on from where it was cut."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from lowtide import wire
from lowtide.downloads import Download
from lowtide.wire import coordinator_pb2 as pb

# A transfer that moves no chunk for this long gives its turn up. Its agent will take it up again.
STALL_S = 120.0


@dataclass(frozen=True)
class _Upload:
    digest: str
    size: int
    path: Path


def _write(path: Path, offset: int, data: bytes) -> bool:
    """At an offset, since a call that was cut may still be writing the same bytes."""
    with path.open("r+b") as file:
        if offset > file.seek(0, 2):
            return False
        file.seek(offset)
        file.write(data)
    return True


class Transfers:
    def __init__(self, spool: Path, most: int) -> None:
        self._spool = spool
        self._turns = asyncio.Semaphore(most)
        self._uploads: dict[int, _Upload] = {}
        self._count = 0

    async def send(
        self, download: Download, offset: int, write: Callable[[pb.Chunk], Awaitable[None]]
    ) -> None:
        async with self._turns:
            chunks = download.chunks(offset, wire.chunk_bytes(download.size))
            while data := await asyncio.to_thread(next, chunks, b""):
                await asyncio.wait_for(write(pb.Chunk(data=data)), STALL_S)

    def expect(self, job_id: int, digest: str, size: int, open_jobs: Collection[int]) -> Path:
        """The file that holds as much of this payload as has come."""
        upload = self._uploads.get(job_id)
        if upload is None or (upload.digest, upload.size) != (digest, size):
            if upload:
                upload.path.unlink(missing_ok=True)
            self._count += 1
            self._uploads = {key: other for key, other in self._uploads.items() if key in open_jobs}
            upload = self._uploads[job_id] = _Upload(digest, size, self._spool / str(self._count))
        upload.path.touch()
        return upload.path

    async def receive(self, first: pb.UploadPart, rest: AsyncIterator[pb.UploadPart]) -> None:
        """Stops at the first part that does not fit. The next receipt then says where to go on from."""
        upload, part = self._uploads.get(first.job.job_id), first
        async with self._turns:
            while upload and (data := part.data) and part.offset + len(data) <= upload.size:
                if not await asyncio.to_thread(_write, upload.path, part.offset, data):
                    return
                part = await asyncio.wait_for(anext(rest, pb.UploadPart()), STALL_S)
