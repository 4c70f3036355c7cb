"""Real agents, whose worker hands over a ready-made delta in place of training.

Usage: CLIENTS PARAMS FOLDER, with the coordinator's state in FOLDER/state
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks.overhead.rig import join_string
from benchmarks.overhead.workload import TURN, Deltas, run_fleet, shapes
from lowtide import invitation
from lowtide.audit import UNREMARKABLE
from lowtide.energy import PROFILES
from lowtide.layout import Layout, TensorSpec
from lowtide.messages import Client, Hello, Job, Report, TaskShape
from lowtide.weights.model import Model
from lowtide.worker.feedback import place_of
from lowtide.worker.outbox import Answer, Reader
from lowtide.worker.updates import encode_deltas
from lowtide_agent import enrolment
from lowtide_agent.agent import Agent

SAMPLES = 100


class ReadyMade:
    def __init__(self, index: int, layout: Layout, deltas: Deltas) -> None:
        self._index, self._packing, self._deltas = index, layout.packing, deltas
        client = Client(
            name=f"client-{index:04}",
            region="CAISO_PGE",
            profile=PROFILES["server"],
            samples=SAMPLES,
            heldout_samples=0,
            flops_per_sample=2 * self._packing.size,
        )
        self.hello = Hello(
            client=client, task=TaskShape(layout=layout, metric="loss", higher_is_better=False)
        )

    def model(self) -> Model:
        return Model(self._packing, np.zeros(self._packing.snapshot_bytes, np.uint8))

    def run(self, job: Job, snapshot: Reader, residual: Reader, downloaded_bytes: int, _: object) -> Answer:
        report = Report(energy_j=1.0, trained_samples=SAMPLES, downloaded_bytes=downloaded_bytes)
        if job.kind != "train":
            return Answer(
                report, UNREMARKABLE.to_bytes() if job.kind == "audit" else self.model().snapshot.tobytes()
            )
        with TURN:
            place = place_of(Model(self._packing, snapshot()))
            deltas = self._deltas.of(self._index, job.round).items()
            payload, left_out = encode_deltas(self._packing, job.coding, place, deltas, b"", residual())
        return Answer(report, payload, residual=left_out)


def clients(count: int, params: int, folder: Path) -> None:
    specs = (
        TensorSpec(name=n, shape=s, dtype="float32", role="trainable") for n, s in shapes(params).items()
    )
    layout, deltas = Layout(tensors=tuple(specs)), Deltas(params)
    invited = invitation.read(join_string(folder / "state", count))

    def run(index: int) -> None:
        worker = ReadyMade(index, layout, deltas)
        own = enrolment.folder_of(folder, name := worker.hello.client.name)
        route = enrolment.enrol(own, name, invited)
        Agent(worker=worker, folder=own, note=lambda _: None, problem=print).serve(route)

    run_fleet(run, count)


if __name__ == "__main__":
    clients(*map(int, sys.argv[1:3]), Path(sys.argv[3]))
