"""The agent's loop: take a job, do it or find it already done, and deliver the answer."""

import secrets
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Protocol

from lowtide import addresses, allocator, files, wire
from lowtide.errors import LowtideError
from lowtide.messages import Hello, Job, Report
from lowtide.tensors import digest
from lowtide.units import format_bytes, format_joules, format_time
from lowtide.weights.model import Model
from lowtide.wire import coordinator_pb2 as pb
from lowtide.worker.outbox import Answer, Outbox, Reader
from lowtide_agent import connection, metering
from lowtide_agent.connection import Connection
from lowtide_agent.line import JobClosed
from lowtide_agent.model_copy import ModelCopy

# An agent that may sleep first waits this long, in case another job is on its way.
LINGER_S = 1.0


class Works(Protocol):
    """What an agent needs of a worker."""

    hello: Hello

    def model(self) -> Model: ...

    def run(self, job: Job, snapshot: Reader, residual: Reader, downloaded_bytes: int) -> Answer: ...


@dataclass(frozen=True, kw_only=True)
class Agent:
    worker: Works
    state: Path  # an absolute folder, for the model, finished jobs and the error-feedback residual
    note: Callable[[str], None]
    problem: Callable[[str], None]
    sleep_s: float = 0.0
    monthly_cap_bytes: int | None = None

    def serve(self, address: str) -> bool:
        """Work for the coordinator at `address` until its run ends. Gives whether the run finished."""
        allocator.share_one_heap()
        allocator.keep_freed_memory()
        name, target = self.worker.hello.client.name, addresses.loopback(address)
        folder = self.state / digest(name.encode())[:24]  # A name may not be fit for a path.
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with ExitStack() as stack:
            try:
                stack.enter_context(files.lock_folder(folder))
            except LowtideError:
                raise LowtideError(
                    f"An agent named {name!r} is already using {self.state}. "
                    "Give this one another --name or --state."
                ) from None
            cap_bytes = self.monthly_cap_bytes
            meter = None if cap_bytes is None else metering.Metering(folder, target, cap_bytes)
            if meter:
                stack.callback(meter.close)
            return _Service(self, folder, "{}:{}".format(*target), meter).until_the_end()


class _Service:
    """An agent's time with one coordinator."""

    def __init__(self, agent: Agent, folder: Path, address: str, meter: metering.Metering | None) -> None:
        self._agent, self._folder, self._address, self._meter = agent, folder, address, meter
        self._name = agent.worker.hello.client.name
        self._model = ModelCopy(folder, agent.worker.hello.task.layout.packing, agent.worker.model)
        self._instance = secrets.token_hex(8)
        self._outboxes: dict[str, Outbox] = {}
        self._joined: bool | None = None

    def until_the_end(self) -> bool:
        meter, note = self._meter, self._agent.note
        address, pause_s = (
            (meter.address, metering.LONGEST_PAUSE_S)
            if meter
            else (self._address, connection.LONGEST_PAUSE_S)
        )
        while True:
            try:
                with closing(Connection(address, self._request, self._tell, pause_s)) as link:
                    ended = self._work(link)
            except metering.Spent:
                assert meter is not None
                note(f"This month's bytes are spent. Resting until {format_time(meter.allowance.renews_s)}.")
                meter.await_renewal()
                continue
            if ended:
                break
            time.sleep(self._agent.sleep_s)
        if ended.ended.finished:
            self._outbox(ended.run_id).clear()
            self._model.clear()
            note("The run has finished.")
        return ended.ended.finished

    def _request(self) -> pb.JoinRequest:
        if self._meter:
            self._meter.check()
        hello = wire.to_proto(self._agent.worker.hello, pb.Hello)
        hello.held_digest, hello.client.sleep_s = self._model.digest, self._agent.sleep_s
        return pb.JoinRequest(protocol=wire.PROTOCOL_VERSION, instance=self._instance, hello=hello)

    def _tell(self, trouble: str) -> None:
        if self._joined != (joined := not trouble):
            self._joined = joined
            waiting = f"Waiting for the coordinator at {self._address} ({trouble})."
            self._agent.note(f"Joined the run at {self._address}." if joined else waiting)

    def _work(self, link: Connection) -> pb.Instruction | None:
        """Until the run ends, or it is time to sleep."""
        patience_s, last = None, False
        while (instruction := link.next_instruction(patience_s)) and not instruction.HasField("ended"):
            if instruction.HasField("job"):
                last = instruction.job.kind == "evaluate"
                with suppress(JobClosed):
                    self._do(link, instruction)
                if not self._model.digest:
                    link.redial()  # Its next job must be priced with a snapshot.
            patience_s = LINGER_S if self._agent.sleep_s and not last else None
        return instruction

    def _outbox(self, run_id: str) -> Outbox:
        if run_id not in self._outboxes:
            self._outboxes[run_id] = Outbox(self._folder, run_id, self._name, durable=True)
        return self._outboxes[run_id]

    def _do(self, link: Connection, instruction: pb.Instruction) -> None:
        job = wire.from_proto(instruction.job, Job)
        ref = pb.JobRef(run_id=instruction.run_id, job_id=job.id, client=job.client)

        def work(residual: Reader) -> Answer:
            if self._meter and not self._meter.fits(job):
                link.persist(lambda line: line.submit(ref, Answer(Report(declined=True))))
                raise self._meter.rule_out(job)
            link.persist(
                lambda line: self._model.bring_to(job, instruction.download, partial(line.download, ref))
            )
            return self._agent.worker.run(job, self._model.read, residual, self._model.downloaded_bytes)

        answer = self._outbox(instruction.run_id).answer(job, work)
        if answer.error:
            self._agent.problem(answer.error)
        tries = count()
        refusal = link.persist(lambda line: line.submit(ref, answer, retry=next(tries) > 0))
        energy = f"{format_joules(answer.report.energy_j)} ({answer.report.energy_kind})"
        outcome = f"refused: {refusal}" if refusal else f"{format_bytes(len(answer.payload))} sent"
        self._agent.note(f"Round {job.round}, {job.kind} job {job.id}: {energy}, {outcome}.")
