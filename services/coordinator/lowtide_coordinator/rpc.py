"""The gRPC service: turns calls into the dispatcher's events."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import grpc
from pydantic import ValidationError

from lowtide import addresses, downloads, wire
from lowtide.carbon import SourceUnavailable
from lowtide.engine import Refused
from lowtide.errors import LowtideError
from lowtide.messages import Hello, Job, Report
from lowtide.run import Arrival
from lowtide.validation import explain
from lowtide.wire import coordinator_pb2 as pb
from lowtide.wire import coordinator_pb2_grpc as pb_grpc
from lowtide_coordinator.dispatcher import Dispatcher
from lowtide_coordinator.presence import Session
from lowtide_coordinator.transfers import Transfers

Context = grpc.aio.ServicerContext[Any, Any]

# An upload may pass its true bound by this much, so that a misshapen one is refused with the tensor's name.
_SLACK_BYTES = 1 << 20


@asynccontextmanager
async def _transferring(context: Context, fail: Callable[[Exception], None]) -> AsyncIterator[None]:
    try:
        yield
    except (asyncio.TimeoutError, FileNotFoundError):
        # It stalled, or its job has closed. The agent asks again, and finds out which.
        await context.abort(grpc.StatusCode.ABORTED, "The transfer was given up.")
    except OSError as fault:
        fail(fault)
        await context.abort(grpc.StatusCode.UNAVAILABLE, "The coordinator is stopping.")


@lru_cache(maxsize=16)
def _whole(download: downloads.Download) -> bytes:
    return b"".join(download.chunks(0, wire.SMALL_BYTES))


class Service(pb_grpc.CoordinatorServicer):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._run_id = dispatcher.run.store.run_id
        self._transfers = Transfers(dispatcher.run.store.spool, dispatcher.run.settings.run.transfers)

    async def Join(self, request: pb.JoinRequest, context: Context) -> AsyncIterator[pb.Instruction]:
        session, run_id = await self._admit(request, context), self._run_id
        try:
            # With no download, since the agent may have had it before the line was cut.
            for job in session.open_jobs:
                yield pb.Instruction(run_id=run_id, job=wire.to_proto(job, pb.Job))
            yield pb.Instruction(run_id=run_id)
            while isinstance(item := await session.queue.get(), Job):
                yield pb.Instruction(
                    run_id=run_id, job=wire.to_proto(item, pb.Job), download=self._small(item)
                )
            yield pb.Instruction(run_id=run_id, ended=pb.Ended(finished=item))
        finally:
            self._dispatcher.disconnect(request.hello.client.name, session)

    async def Heartbeat(self, request: pb.Nothing, context: Context) -> pb.Nothing:
        return request

    async def Download(self, request: pb.DownloadRequest, context: Context) -> None:  # type: ignore[override]
        job = await self._open_job(request.job)
        if not (download := job and self._download(job, request.held_digest)):
            await context.abort(grpc.StatusCode.NOT_FOUND, "That job is not open.")
        async with _transferring(context, self._dispatcher.fail):
            await self._transfers.send(download, request.offset, context.write)

    async def Submit(self, request: pb.Submission, context: Context) -> pb.Receipt:
        if not (job := await self._open_job(request.job)):
            return pb.Receipt()
        small = request.WhichOneof("what") != "payload_digest"
        payload: bytes | Path = request.payload
        size = len(request.payload) if small else request.payload_bytes
        if size > job.most_upload_bytes + _SLACK_BYTES:
            return await self._refuse(
                job, f"its payload has {size} bytes, and {job.most_upload_bytes} would do"
            )
        try:
            report = wire.from_proto(request.report, Report)
        except ValidationError as error:
            return await self._refuse(job, f"its report is malformed: {explain(error)}")
        if not small:
            async with _transferring(context, self._dispatcher.fail):
                payload = self._transfers.expect(job.id, request.payload_digest, size, self._dispatcher.jobs)
                if (received := payload.stat().st_size) < size:
                    return pb.Receipt(upload_from=received)
        return pb.Receipt(refusal=await self._dispatcher.receive(job, Arrival(job.id, report, payload)))

    async def Upload(self, parts: AsyncIterator[pb.UploadPart], context: Context) -> pb.Nothing:
        first = await anext(parts, pb.UploadPart())
        if await self._open_job(first.job):
            async with _transferring(context, self._dispatcher.fail):
                await self._transfers.receive(first, parts)
        return pb.Nothing()

    def _download(self, job: Job, held_digest: str) -> downloads.Download | None:
        current = self._dispatcher.run.downloads
        return current.to(held_digest) if current.digest == job.model_digest else None

    def _small(self, job: Job) -> bytes:
        with suppress(FileNotFoundError):  # The job has closed meanwhile.
            if 0 < job.download_bytes <= wire.SMALL_BYTES and (
                download := self._download(job, job.held_digest)
            ):
                return _whole(download)
        return b""

    async def _admit(self, request: pb.JoinRequest, context: Context) -> Session:
        code = grpc.StatusCode.FAILED_PRECONDITION
        try:
            if request.protocol != wire.PROTOCOL_VERSION:
                raise Refused(
                    f"The agent speaks protocol {request.protocol}, and the coordinator "
                    f"{wire.PROTOCOL_VERSION}. Upgrade the older one."
                )
            return await self._dispatcher.connect(wire.from_proto(request.hello, Hello), request.instance)
        except ValidationError as error:
            text = explain(error)
        except SourceUnavailable as error:
            code, text = grpc.StatusCode.UNAVAILABLE, f"The coordinator waits for its carbon feed. {error}"
        except Refused as error:
            text = str(error)
        except (LowtideError, OSError) as fault:
            self._dispatcher.fail(fault)
            code, text = grpc.StatusCode.UNAVAILABLE, "The coordinator is stopping."
        return await context.abort(code, text)

    async def _open_job(self, ref: pb.JobRef) -> Job | None:
        await self._dispatcher.knows_jobs.wait()
        job = self._dispatcher.jobs.get(ref.job_id)
        return job if job and (ref.run_id, ref.client) == (self._run_id, job.client) else None

    async def _refuse(self, job: Job, why: str) -> pb.Receipt:
        await self._dispatcher.lose(job, why, "refused")
        return pb.Receipt(refusal=why)


@asynccontextmanager
async def serve_grpc(dispatcher: Dispatcher, address: str) -> AsyncIterator[str]:
    """Serve agents for the length of the block, and give the address that they should dial."""
    # gRPC does not say why it cannot bind, so a plain socket tries first.
    addresses.listen(address).close()
    host, port = addresses.loopback(address)
    server = grpc.aio.server(options=wire.SERVER_OPTIONS)
    pb_grpc.add_CoordinatorServicer_to_server(Service(dispatcher), server)
    port = server.add_insecure_port(f"{host}:{port}")
    await server.start()
    try:
        yield f"{host}:{port}"
    finally:
        await server.stop(grace=2 if dispatcher.ended else None)
