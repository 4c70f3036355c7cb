"""An agent's time on one Join call: waiting for a run, taking its place in it, and hearing of its jobs."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from functools import lru_cache

from lowtide import wire
from lowtide.carbon import SourceUnavailable
from lowtide.downloads import Download
from lowtide.engine import Refused
from lowtide.messages import Hello, Job
from lowtide.wire import coordinator_pb2 as pb
from lowtide_coordinator.dispatcher import Dispatcher
from lowtide_coordinator.errors import Interrupted
from lowtide_coordinator.lobby import End, Hangup, Reload, Session, Welcome
from lowtide_coordinator.scheduler import Scheduler


@lru_cache(maxsize=16)
def _whole(download: Download) -> bytes:
    return b"".join(download.chunks(0, wire.SMALL_BYTES))


def _small(dispatcher: Dispatcher | None, job: Job) -> bytes:
    if dispatcher and 0 < job.download_bytes <= wire.SMALL_BYTES:
        with suppress(FileNotFoundError):  # The job has closed meanwhile.
            if (downloads := dispatcher.run.downloads).digest == job.model_digest:
                return _whole(downloads.to(job.held_digest))
    return b""


async def _seat(scheduler: Scheduler, hello: Hello, session: Session) -> None:
    if idle := not (scheduler.active or scheduler.catalogue.queue()):
        session.tell(Welcome())
    dispatcher = await scheduler.when(lambda: scheduler.dispatcher)
    run_id = dispatcher.run.store.run_id
    if session.loaded_for not in ("", run_id) and (idle or session.loaded_for != wire.ANY_RUN):
        dispatcher.presence.loading.add(session.client.name)
        return session.tell(Reload(run_id))
    try:
        try:
            dispatcher.presence.loading.discard(session.client.name)
            await dispatcher.connect(hello, session)
        except Refused as error:
            session.refusal = str(error)
            session.tell(Hangup("refused", str(error)) if dispatcher.last else Welcome(refusal=str(error)))
        await dispatcher.closed.wait()
        raise Interrupted
    except SourceUnavailable as error:
        session.tell(Hangup("redial", f"The coordinator waits for its carbon feed. {error}"))
    except Interrupted as error:
        session.tell(Hangup("redial", str(error)))
    finally:
        dispatcher.disconnect(session)


async def instructions(
    scheduler: Scheduler, hello: Hello, session: Session
) -> AsyncGenerator[pb.Instruction | Hangup, None]:
    seating, run_id = asyncio.create_task(_seat(scheduler, hello, session)), ""
    try:
        while True:
            match await session.queue.get():
                case Job() as job:
                    yield pb.Instruction(
                        run_id=run_id,
                        job=wire.to_proto(job, pb.Job),
                        download=_small(scheduler.dispatcher, job),
                    )
                case Welcome(run_id, open_jobs, refusal):
                    # With no download, since the agent may have had it before the line was cut.
                    for job in open_jobs:
                        yield pb.Instruction(run_id=run_id, job=wire.to_proto(job, pb.Job))
                    yield pb.Instruction(refusal=refusal) if refusal else pb.Instruction(run_id=run_id)
                case Reload(run_id):
                    yield pb.Instruction(run_id=run_id, reload=pb.Nothing())
                    return
                case End(finished, last):
                    yield pb.Instruction(run_id=run_id, ended=pb.Ended(finished=finished, last=last))
                    return
                case Hangup() as hangup:
                    yield hangup
    finally:
        seating.cancel()
