"""Enrolled clients that a test works by hand, over a real connection."""

import csv

from lowtide import codec, wire
from lowtide.messages import Job, Report
from lowtide.tensors import from_safetensors
from lowtide.wire import coordinator_pb2 as pb
from lowtide.worker.outbox import Answer
from lowtide_agent.connection import Connection
from lowtide_agent.line import JobClosed
from tests.commands.conftest import PATIENCE_S
from tests.commands.links import JOB_J
from tests.engine.rig import hello

CLOSED = "closed"


class Puppet(Connection):
    def __init__(self, coordinator, name, model, **about):
        said = wire.to_proto(hello(name, model, **{"region": "CAISO_PGE", "heldout": 0} | about), pb.Hello)
        self.request = pb.JoinRequest(protocol=wire.PROTOCOL_VERSION, instance=str(id(self)), hello=said)
        self.route = coordinator.enrol(name)[1]
        super().__init__(self.route, lambda: self.request, lambda trouble: None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def next(self):
        while not (instruction := self.next_instruction(PATIENCE_S)).WhichOneof("what"):
            pass
        self.run_id = instruction.run_id
        return instruction

    def job(self):
        return wire.from_proto(self.next().job, Job)

    def ref(self, job):
        return pb.JobRef(run_id=self.run_id, job_id=job.id)

    def call(self, method, request, **options):
        return getattr(self._line._stub, method)(
            request, metadata=wire.bearing(self.route.credential), **options
        )

    def send(self, job, tensors, **claims):
        """Tensors, or a payload. Gives why it was refused, if it was."""
        payload = tensors
        if isinstance(tensors, dict):
            payload = (
                tensors["w"].tobytes() if job.kind == "snapshot" else codec.encode(tensors, exact=tensors)
            )
        report = Report(**{"energy_j": JOB_J, "trained_samples": 10} | claims)
        try:
            return self.persist(lambda line: line.submit(self.ref(job), Answer(report, payload)))
        except JobClosed:
            return CLOSED


def exported(tmp_path, folder="out"):
    return from_safetensors((tmp_path / folder / "model.safetensors").read_bytes())["w"]


def ledger(folder):
    return list(csv.DictReader((folder / "ledger.csv").read_text().splitlines()))


def outcomes(tmp_path):
    rows = sorted(ledger(tmp_path / "out"), key=lambda row: row["client"])
    return {row["client"]: (row["outcome"], row["detail"]) for row in rows}
