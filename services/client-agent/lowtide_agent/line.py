"""One connection to the coordinator. When it is cut it stays cut, and the agent dials another."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import grpc
from pydantic import BaseModel, Field

from lowtide import wire
from lowtide.errors import LowtideError
from lowtide.messages import Battery
from lowtide.tensors import digest
from lowtide.wire import coordinator_pb2 as pb
from lowtide.wire import coordinator_pb2_grpc as pb_grpc
from lowtide.worker.outbox import Answer

_REFUSALS = (
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.FAILED_PRECONDITION,
    grpc.StatusCode.UNIMPLEMENTED,
)
# gRPC has no code for a failed check of the server's certificate, only these words.
_UNVERIFIED = "CERTIFICATE_VERIFY_FAILED", "verification check failed"
_LARGEST_BATCH_BYTES = 1 << 24


class Route(BaseModel):
    """Where the coordinator is, how to be sure of it, and how to prove who is calling."""

    format: Literal[1] = 1
    address: str
    authority: str
    server_name: str
    credential: str = Field(repr=False)


class Cut(Exception):
    """The line is down. The text says why."""


class Impostor(Cut):
    """Something else answers there. It may be a hotel's sign-in page, so an enrolled agent tries again."""


class JobClosed(Exception):
    """The coordinator no longer wants an answer."""


def _parts(ref: pb.JobRef, payload: bytes, offset: int, most_bytes: int) -> Iterator[pb.UploadPart]:
    size = min(wire.chunk_bytes(len(payload)), most_bytes)
    for start in range(offset, min(len(payload), offset + most_bytes), size):
        yield pb.UploadPart(job=ref, offset=start, data=payload[start : start + size])


class Line:
    def __init__(self, route: Route, battery: Callable[[], Battery | None] = lambda: None) -> None:
        self._battery, self._joined = battery, False
        trust = grpc.ssl_channel_credentials(route.authority.encode())
        options = [*wire.CHANNEL_OPTIONS, ("grpc.ssl_target_name_override", route.server_name)]
        self._channel = grpc.secure_channel(f"dns:///{route.address}", trust, options)
        self._proof = wire.bearing(route.credential)
        self._stub = pb_grpc.CoordinatorStub(self._channel)
        self._closed = threading.Event()
        self._heard_s = time.monotonic()
        self._batch_bytes = wire.SMALL_BYTES

    def close(self) -> None:
        self._closed.set()
        self._channel.close()

    def enrol(self, request: pb.EnrolRequest) -> None:
        with self._calling():
            self._stub.Enrol(request, metadata=self._proof, timeout=wire.HEARTBEAT_S)

    def join(self, request: pb.JoinRequest) -> Iterator[pb.Instruction]:
        self._joined = True
        threading.Thread(target=self._beat, daemon=True).start()
        request.MergeFrom(pb.JoinRequest(battery=self._spare()))
        with self._calling():
            yield from self._stub.Join(request, metadata=self._proof, compression=grpc.Compression.Gzip)

    def heartbeat(self) -> float:
        """Gives the coordinator's time."""
        with self._calling():
            pulse = pb.Pulse(battery=self._spare(), joined=self._joined)
            echo = self._stub.Heartbeat(pulse, metadata=self._proof, timeout=wire.HEARTBEAT_S)
        self._heard_s = time.monotonic()
        return echo.time_s

    def download(self, ref: pb.JobRef, held_digest: str, offset: int) -> Iterator[bytes]:
        with self._calling():
            request = pb.DownloadRequest(job=ref, held_digest=held_digest, offset=offset)
            for chunk in self._stub.Download(request, metadata=self._proof):
                self._heard_s = time.monotonic()
                yield chunk.data

    def submit(self, ref: pb.JobRef, answer: Answer, *, retry: bool = False) -> str:
        """Send as much of an answer as the coordinator lacks. Gives the reason if it was refused."""
        payload = answer.payload
        submission = pb.Submission(
            job=ref, report=wire.to_proto(answer.report, pb.Report), battery=self._spare()
        )
        if len(payload) <= (wire.SMALLEST_CHUNK_BYTES if retry else wire.SMALL_BYTES):
            submission.payload = payload
        else:
            submission.payload_bytes, submission.payload_digest = len(payload), digest(payload)
        with self._calling():
            while (receipt := self._stub.Submit(submission, metadata=self._proof)).HasField("upload_from"):
                self._upload(ref, payload, receipt.upload_from)
        if receipt.closed:
            raise JobClosed
        return receipt.refusal

    def _spare(self) -> pb.Battery | None:
        return wire.to_proto(battery, pb.Battery) if (battery := self._battery()) else None

    def _upload(self, ref: pb.JobRef, payload: bytes, offset: int) -> None:
        """A few seconds' worth. Any more would fill the link's buffers, and hold heartbeats up."""
        began_s = time.monotonic()
        self._stub.Upload(_parts(ref, payload, offset, self._batch_bytes), metadata=self._proof)
        self._heard_s = time.monotonic()
        quick = self._heard_s - began_s < wire.HEARTBEAT_S / 10
        batch_bytes = 2 * self._batch_bytes if quick else self._batch_bytes // 2
        self._batch_bytes = min(max(batch_bytes, wire.SMALLEST_CHUNK_BYTES), _LARGEST_BATCH_BYTES)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if error.code() == grpc.StatusCode.NOT_FOUND:
                raise JobClosed from None
            if error.code() in _REFUSALS:
                raise LowtideError(f"The coordinator refused this agent. {error.details()}") from None
            if any(words in (error.details() or "") for words in _UNVERIFIED):
                raise Impostor("what answers there is not the coordinator that it enrolled with") from None
            raise Cut(error.details() or error.code().name) from None
        except ValueError:
            if not self._closed.is_set():
                raise
            raise Cut("no answer to a heartbeat") from None

    def _beat(self) -> None:
        """A heartbeat's answer can be stuck behind a download, so chunks count as signs of life too."""
        while not self._closed.wait(wire.HEARTBEAT_S):
            sent_s = time.monotonic()
            with suppress(Cut, LowtideError):
                self.heartbeat()
            if self._heard_s < sent_s:
                self.close()
