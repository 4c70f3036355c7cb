"""The gRPC service: turns the calls of enrolled agents into the dispatcher's events."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import grpc
from pydantic import TypeAdapter, ValidationError

from lowtide import addresses, wire
from lowtide.addresses import Address
from lowtide.engine import Refused
from lowtide.messages import Battery, Hello, Job, Name, Report, TaskShape
from lowtide.run import Arrival
from lowtide.validation import explain
from lowtide.wire import coordinator_pb2 as pb
from lowtide.wire import coordinator_pb2_grpc as pb_grpc
from lowtide_coordinator import seating
from lowtide_coordinator.dispatcher import Dispatcher
from lowtide_coordinator.doorkeeper import NO_CREDENTIAL, Doorkeeper, bearer
from lowtide_coordinator.errors import Interrupted
from lowtide_coordinator.identity import Identity
from lowtide_coordinator.lobby import Hangup, Lobby, Session
from lowtide_coordinator.scheduler import Scheduler

Context = grpc.aio.ServicerContext[Any, Any]
Code = grpc.StatusCode

# An upload may pass its true bound by this much, so that a misshapen one is refused with the tensor's name.
_SLACK_BYTES = 1 << 20
_HANGUPS = {"redial": Code.UNAVAILABLE, "refused": Code.FAILED_PRECONDITION, "revoked": Code.UNAUTHENTICATED}
_NAME: TypeAdapter[str] = TypeAdapter(Name)


def _check_protocol(protocol: int) -> None:
    if protocol != wire.PROTOCOL_VERSION:
        raise Refused(
            f"The agent speaks protocol {protocol}, and the coordinator {wire.PROTOCOL_VERSION}. "
            "Upgrade the older one."
        )


@asynccontextmanager
async def _answering(context: Context) -> AsyncIterator[None]:
    try:
        yield
    except ValidationError as error:
        await context.abort(Code.FAILED_PRECONDITION, explain(error))
    except Refused as error:
        await context.abort(Code.FAILED_PRECONDITION, str(error))
    except Interrupted as error:
        await context.abort(Code.UNAVAILABLE, str(error))
    except (asyncio.TimeoutError, FileNotFoundError):
        # It stalled, or its job has closed. The agent asks again, and finds out which.
        await context.abort(Code.ABORTED, "The transfer was given up.")
    except (OSError, sqlite3.OperationalError):
        await context.abort(Code.UNAVAILABLE, "The coordinator cannot use its disk.")


@contextmanager
def _spooling(dispatcher: Dispatcher) -> Iterator[None]:
    try:
        yield
    except OSError as fault:
        if not isinstance(fault, FileNotFoundError | TimeoutError):
            dispatcher.fail(fault)
        raise


def _battery(message: pb.JoinRequest | pb.Pulse | pb.Submission) -> Battery | None:
    return wire.from_proto(message.battery, Battery) if message.HasField("battery") else None


@lru_cache(maxsize=4)
def _task(serialized: bytes) -> TaskShape:
    return wire.from_proto(pb.TaskShape.FromString(serialized), TaskShape)


def read_hello(message: pb.Hello) -> Hello:
    """Agents of one task share its description, or memory would grow with the fleet times the tensors."""
    fields = {name: getattr(message, name) for name in Hello.model_fields}
    with suppress(ValidationError):  # The whole message's error says where.
        fields["task"] = _task(message.task.SerializeToString())
    return Hello.model_validate(fields, from_attributes=True)


class Service(pb_grpc.CoordinatorServicer):
    def __init__(self, scheduler: Scheduler, lobby: Lobby) -> None:
        self._scheduler, self._roster, self._lobby = scheduler, scheduler.roster, lobby

    async def Enrol(self, request: pb.EnrolRequest, context: Context) -> pb.Nothing:
        async with _answering(context):
            _check_protocol(request.protocol)
            secret, name = bearer(context.invocation_metadata()), _NAME.validate_python(request.name)
            await asyncio.to_thread(self._roster.enrol, secret, name, request.credential, request.previous)
        return pb.Nothing()

    async def Join(self, request: pb.JoinRequest, context: Context) -> None:  # type: ignore[override]
        if not self._lobby.may_join(name := await self._caller(context)):
            await context.abort(Code.RESOURCE_EXHAUSTED, "It has joined too often.")
        async with _answering(context):
            _check_protocol(request.protocol)
            if (hello := read_hello(request.hello)).client.name != name:
                raise Refused(f"Its credential is that of {name!r}. Start it under that --name.")
            session = Session(hello.client, request.instance[:64], _battery(request), request.loaded_for[:64])
        with self._lobby.visit(session):
            async with aclosing(seating.instructions(self._scheduler, hello, session)) as items:
                async for item in items:
                    if isinstance(item, Hangup):
                        await context.abort(_HANGUPS[item.kind], item.text)
                    await context.write(item)
                    del item  # Or each idle agent would hold the download that came with its last job.

    async def Heartbeat(self, request: pb.Pulse, context: Context) -> pb.Echo:
        async with _answering(context):
            if request.joined:
                await self._note_battery(request, context)
        return pb.Echo(time_s=time.time())

    async def Download(self, request: pb.DownloadRequest, context: Context) -> None:  # type: ignore[override]
        async with _answering(context):
            found = await self._open_job(request.job, context)
            if not found or (downloads := found[0].run.downloads).digest != found[1].model_digest:
                await context.abort(Code.NOT_FOUND, "It has no such open job.")
            (dispatcher, job), download = found, downloads.to(request.held_digest)
            with _spooling(dispatcher):
                await dispatcher.transfers.send(job.id, download, request.offset, context.write)

    async def Submit(self, request: pb.Submission, context: Context) -> pb.Receipt:
        async with _answering(context):
            await self._note_battery(request, context)
            if found := await self._open_job(request.job, context):
                return await self._settle(*found, request)
        return pb.Receipt(closed=True)

    async def Upload(self, parts: AsyncIterator[pb.UploadPart], context: Context) -> pb.Nothing:
        first = await anext(parts, pb.UploadPart())
        async with _answering(context):
            if found := await self._open_job(first.job, context):
                with _spooling(found[0]):
                    await found[0].transfers.receive(first, parts)
        return pb.Nothing()

    async def _settle(self, dispatcher: Dispatcher, job: Job, request: pb.Submission) -> pb.Receipt:
        small = request.WhichOneof("what") != "payload_digest"
        payload: bytes | Path | int = request.payload
        size, why = len(request.payload) if small else request.payload_bytes, ""
        try:
            report = wire.from_proto(request.report, Report)
        except ValidationError as error:
            why = f"its report is malformed: {explain(error)}"
        if size > job.most_upload_bytes + _SLACK_BYTES:
            why = f"its payload has {size} bytes, and {job.most_upload_bytes} would do"
        if why:
            await dispatcher.lose(job, why, "refused")
            return pb.Receipt(refusal=why)
        if not small:
            with _spooling(dispatcher):
                payload = dispatcher.transfers.expect(job.id, request.payload_digest, size, dispatcher.jobs)
        if isinstance(payload, int):
            return pb.Receipt(upload_from=payload)
        return pb.Receipt(refusal=await dispatcher.receive(job, Arrival(job.id, report, payload)))

    async def _note_battery(self, message: pb.Pulse | pb.Submission, context: Context) -> None:
        if session := self._lobby.sessions.get(await self._caller(context)):
            session.battery = _battery(message)

    async def _caller(self, context: Context) -> str:
        """Asked again, since a call can begin long before its message comes."""
        name = self._roster.name_of(bearer(context.invocation_metadata()))
        return name or await context.abort(Code.UNAUTHENTICATED, NO_CREDENTIAL)

    async def _open_job(self, ref: pb.JobRef, context: Context) -> tuple[Dispatcher, Job] | None:
        name, dispatcher = await self._caller(context), self._scheduler.present()
        job = await dispatcher.open_job(name, ref.run_id, ref.job_id) if dispatcher else None
        return (dispatcher, job) if dispatcher and job else None


@asynccontextmanager
async def serve_grpc(
    scheduler: Scheduler, lobby: Lobby, identity: Identity, address: Address
) -> AsyncIterator[Address]:
    """Serve agents for the length of the block, and give the address in use."""
    # gRPC does not say why it cannot bind, so a plain socket tries first.
    addresses.listen(address).close()
    server = grpc.aio.server(options=wire.SERVER_OPTIONS, interceptors=[Doorkeeper(scheduler.roster)])
    pb_grpc.add_CoordinatorServicer_to_server(Service(scheduler, lobby), server)
    credentials = grpc.ssl_server_credentials([(identity.key.read_bytes(), identity.chain.read_bytes())])
    port = server.add_secure_port(str(address), credentials)
    await server.start()
    try:
        yield address._replace(port=port)
    finally:
        await server.stop(grace=2)
