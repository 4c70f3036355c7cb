"""The agent's loop: take a job, do it or find it already done, and deliver the answer."""

import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

from lowtide import addresses, allocator, files, wire
from lowtide.databases import is_disk_trouble
from lowtide.errors import LowtideError
from lowtide.messages import Battery, Job, Report
from lowtide.units import format_bytes, format_joules, format_time
from lowtide.wire import coordinator_pb2 as pb
from lowtide.worker.outbox import Answer, Outbox, Reader
from lowtide_agent import byte_cap, connection
from lowtide_agent.attempts import attempt
from lowtide_agent.connection import Connection
from lowtide_agent.line import JobClosed, Route
from lowtide_agent.model_copy import ModelCopy
from lowtide_agent.works import Works

# An agent that may sleep first waits this long, in case another job is on its way.
LINGER_S = 1.0
SMALL_MODEL_BYTES = 1 << 20  # Its arrays are reused anyway.
DISK_POLL_S = 2.0
LONGEST_RELOAD_PAUSE_S = 300
SPARE_DISK_BYTES = 1 << 20


class _Flat(Exception):
    """The battery is at its reserve."""


@dataclass(kw_only=True)
class Agent:
    worker: Works
    reload: Callable[[], Works] | None = None  # gives the worker for each new run
    folder: Path  # absolute, and its own: for the model, finished jobs and the error-feedback residual
    note: Callable[[str], None]
    problem: Callable[[str], None]
    sleep_s: float = 0.0
    monthly_cap_bytes: int | None = None
    counts_deaths: bool = True  # unless it only ever dies along with its coordinator
    battery: Callable[[], Battery | None] = lambda: None  # what it may spend, unless it is on mains power
    ready_file: Path | None = None

    def has_charge(self) -> bool:
        return (spare := self.battery()) is None or spare.charge_j > 0

    def serve(self, route: Route) -> bool:
        """Work through run after run, until the coordinator says that one was its last.

        Gives whether that one finished.
        """
        allocator.share_one_heap()
        if self.worker.hello.task.layout.packing.snapshot_bytes > SMALL_MODEL_BYTES:
            allocator.keep_freed_memory()
        if self.monthly_cap_bytes is None:
            return _Service(self, route, None).until_the_end()
        target = addresses.parse(route.address)
        with closing(byte_cap.ByteCap(self.folder, target, self.monthly_cap_bytes)) as cap:
            return _Service(self, route, cap).until_the_end()


class _Service:
    """An agent's time with one coordinator."""

    _model: ModelCopy

    def __init__(self, agent: Agent, route: Route, cap: byte_cap.ByteCap | None) -> None:
        self._agent, self._route, self._cap = agent, route, cap
        self._take_on_worker()
        self._loaded_for = wire.ANY_RUN if agent.reload else ""
        self._instance = secrets.token_hex(8)
        self._outboxes: dict[str, Outbox] = {}
        self._connected: bool | None = None
        self._run_id = self._refusal = ""

    def until_the_end(self) -> bool:
        while True:
            if (instruction := self._visit()) is None:
                continue
            if instruction.HasField("reload"):
                self._reload(instruction.run_id)
                continue
            ended, self._run_id = instruction.ended, ""
            self._agent.note("The run has finished." if ended.finished else "The run has stopped.")
            if ended.finished:
                self._clear_outboxes()
                self._model.clear()
            if ended.last:
                return ended.finished
            self._model = self._open_model()

    def _take_on_worker(self) -> None:
        self._packing = self._agent.worker.hello.task.layout.packing
        self._first_digest = self._agent.worker.model().digest()
        self._model = self._open_model()

    def _reload(self, run_id: str) -> None:
        """The old worker goes first, since a device may not have room for two."""
        agent, said, self._loaded_for = self._agent, "", run_id
        assert agent.reload is not None
        del agent.worker, self._model
        for tries in count():
            try:
                agent.worker = agent.reload()
                break
            except LowtideError as error:
                self._connected = None
                files.flag(agent.ready_file, False)
                if said != (said := str(error)):
                    agent.problem(f"{error} It keeps trying, and joins once that is mended.")
            time.sleep(min(2 ** min(tries, 10), LONGEST_RELOAD_PAUSE_S))
        self._take_on_worker()

    def _visit(self) -> pb.Instruction | None:
        """Until a run ends or is about to begin, or until it has been away for a while."""
        cap, note, route, pause_s = self._cap, self._agent.note, self._route, connection.LONGEST_PAUSE_S
        if cap:
            route, pause_s = route.model_copy(update={"address": cap.address}), byte_cap.LONGEST_PAUSE_S
        try:
            with closing(Connection(route, self._request, self._tell, pause_s, self._agent.battery)) as link:
                if ended := self._work(link):
                    return ended
            time.sleep(self._agent.sleep_s)
        except byte_cap.Spent:
            assert cap is not None
            note(f"This month's bytes are spent. Resting until {format_time(cap.count.renews_s)}.")
            cap.await_renewal()
        except OSError as error:
            if not is_disk_trouble(error):
                raise
            self._await_room(error)
        return None

    def _await_room(self, error: OSError) -> None:
        needed_bytes = 3 * self._packing.snapshot_bytes + SPARE_DISK_BYTES
        self._agent.note(
            f"Cannot write to {self._agent.folder} ({error.strerror}). "
            f"Resting until it has {format_bytes(needed_bytes)} free."
        )
        time.sleep(DISK_POLL_S)
        while shutil.disk_usage(self._agent.folder).free < needed_bytes:
            time.sleep(DISK_POLL_S)

    def _open_model(self) -> ModelCopy:
        return ModelCopy(self._agent.folder, self._packing, self._agent.worker.model)

    def _request(self) -> pb.JoinRequest:
        if self._cap:
            self._cap.check()
        hello = wire.to_proto(self._agent.worker.hello, pb.Hello)
        hello.held_digest, hello.client.sleep_s = self._model.digest, self._agent.sleep_s
        hello.first_digest = self._first_digest
        return pb.JoinRequest(
            protocol=wire.PROTOCOL_VERSION, instance=self._instance, hello=hello, loaded_for=self._loaded_for
        )

    def _tell(self, trouble: str) -> None:
        if self._connected != (connected := not trouble):
            self._connected, address = connected, self._route.address
            with suppress(OSError):  # A full disk is dealt with where it matters.
                files.flag(self._agent.ready_file, connected)
            trouble = (self._cap and self._cap.fault) or trouble
            waiting = f"Waiting for the coordinator at {address} ({trouble.rstrip('.')})."
            self._agent.note(f"Connected to {address}." if connected else waiting)

    def _follow(self, instruction: pb.Instruction) -> None:
        """Say what has become of the run, which may have happened while the agent was away."""
        note, run_id, refusal = self._agent.note, instruction.run_id, instruction.refusal
        if self._run_id and run_id != self._run_id and not refusal:
            note("The run has ended.")
        if run_id and run_id != self._run_id:
            note("Joined a run.")
        if refusal and refusal != self._refusal:
            note(f"The present run has refused this agent, which waits for the next. {refusal}")
        self._run_id, self._refusal = run_id, refusal
        if self._loaded_for == wire.ANY_RUN:
            self._loaded_for = run_id or "none"

    def _work(self, link: Connection) -> pb.Instruction | None:
        """Until the run ends, or it is time to sleep."""
        patience_s, last = None, False
        while (instruction := link.next_instruction(patience_s)) and not connection.is_last(instruction):
            self._follow(instruction)
            if instruction.HasField("job"):
                last = instruction.job.kind == "evaluate" and instruction.job.round > 0
                self._do(link, instruction)
                if not self._model.digest:
                    link.redial()  # Its next job must be priced with a snapshot.
            patience_s = LINGER_S if self._agent.sleep_s and not last else None
        return instruction

    def _clear_outboxes(self, kept: Path | None = None) -> None:
        self._outboxes.clear()
        for folder in set(self._agent.folder.glob("runs/*")) - {kept}:
            shutil.rmtree(folder)

    def _outbox(self, run_id: str, name: str) -> Outbox:
        if run_id not in self._outboxes:
            outbox = Outbox(self._agent.folder / "runs", run_id, name, durable=True)
            self._clear_outboxes(outbox.folder)
            self._outboxes[run_id] = outbox
        return self._outboxes[run_id]

    def _do(self, link: Connection, instruction: pb.Instruction) -> None:
        agent, job = self._agent, wire.from_proto(instruction.job, Job)
        ref, answer = pb.JobRef(run_id=instruction.run_id, job_id=job.id), Answer(Report(declined=True))

        def work(residual: Reader) -> Answer:
            nonlocal answer
            if not agent.has_charge():
                raise _Flat
            if self._cap and not self._cap.fits(job):
                raise self._cap.rule_out(job)
            link.persist(
                lambda line: self._model.bring_to(job, instruction.download, partial(line.download, ref))
            )
            run = partial(
                agent.worker.run,
                job,
                self._model.read,
                residual,
                self._model.downloaded_bytes,
                agent.has_charge,
            )
            answer = attempt(agent.folder, f"{ref.run_id}/{job.id}", run) if agent.counts_deaths else run()
            return answer

        try:
            answer = self._outbox(instruction.run_id, job.client).answer(job, work)
        except JobClosed:
            return
        except _Flat:
            self._deliver(link, ref, job, answer)
            link.redial()  # One that has declined a job gets no more until it joins again.
            return
        except (OSError, byte_cap.Spent, byte_cap.CapTooLow):
            # Work that is done counts even if it cannot be kept. Otherwise the job is declined.
            self._deliver(link, ref, job, answer)
            raise
        self._deliver(link, ref, job, answer)

    def _deliver(self, link: Connection, ref: pb.JobRef, job: Job, answer: Answer) -> None:
        if answer.error:
            self._agent.problem(answer.error)
        tries = count()
        try:
            refusal = link.persist(lambda line: line.submit(ref, answer, retry=next(tries) > 0))
            outcome = f"refused: {refusal}" if refusal else f"{format_bytes(len(answer.payload))} sent"
        except JobClosed:
            outcome = "already closed"
        energy = f"{format_joules(answer.report.energy_j)} ({answer.report.energy_kind})"
        early = f", {answer.report.steps_left} of {job.steps} steps left undone" * bool(
            answer.report.steps_left
        )
        done = "declined" if answer.report.declined else f"{energy}{early}, {outcome}"
        self._agent.note(f"Round {job.round}, {job.kind} job {job.id}: {done}.")
