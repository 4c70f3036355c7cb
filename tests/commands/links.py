"""Real agents in threads, with a worker that needs no PyTorch, and a link for them that can be cut."""

import socket
import threading
from concurrent.futures import Future
from contextlib import suppress

import numpy as np

from lowtide.audit import UNREMARKABLE
from lowtide.messages import Report
from lowtide.weights.model import Model
from lowtide.worker.feedback import place_of
from lowtide.worker.outbox import Answer
from lowtide.worker.updates import encode_deltas
from lowtide_agent.agent import Agent
from tests.commands.conftest import PATIENCE_S, until
from tests.engine.rig import hello

JOB_J = 38_000


class Pusher:
    """Its every job moves the model by random values. `before_job` may meddle."""

    def __init__(self, name, size, first=0.0, before_job=lambda job: None):
        self._first = {"w": np.full(size, first, np.float32)}
        self.hello = hello(name, self._first, region="CAISO_PGE", heldout=1)
        self._packing, self._before_job = self.hello.task.layout.packing, before_job
        self.jobs, self.held = [], None

    def model(self):
        return Model.of(self._packing, self._first)

    def run(self, job, snapshot, residual, downloaded_bytes, may_go_on):
        trained = 10 * (job.kind == "train")
        report = Report(energy_j=JOB_J, trained_samples=trained, downloaded_bytes=downloaded_bytes)
        if job.kind == "snapshot":
            return Answer(report, self.model().snapshot.tobytes())
        self.jobs.append((job, downloaded_bytes))
        self.held = snapshot().view(np.float32)
        self._before_job(job)
        if job.kind != "audit":
            report = report.model_copy(
                update={"scored_samples": 1, "scores": {"accuracy": job.round % 9 / 9}}
            )
        if job.kind != "train":
            return Answer(report, UNREMARKABLE.to_bytes() if job.kind == "audit" else b"")
        delta = np.random.default_rng(job.seed).standard_normal(self.held.size, np.float32)
        payload, left_out = encode_deltas(
            self._packing,
            job.coding,
            place_of(Model.of(self._packing, {"w": self.held})),
            [("w", delta)],
            b"",
            residual(),
        )
        return Answer(report, payload, residual=left_out)


class Serving:
    """Dials the coordinator, or a link to it."""

    def __init__(self, worker, coordinator, link=None, **options):
        self.notes, self._end = [], Future()
        self.folder, route = coordinator.enrol(worker.hello.client.name)
        agent = Agent(worker=worker, folder=self.folder, note=self.notes.append, problem=print, **options)
        route = route.model_copy(update={"address": (link or coordinator).address})
        threading.Thread(target=self._serve, args=(agent, route), daemon=True).start()

    def _serve(self, agent, route):
        try:
            self._end.set_result(agent.serve(route))
        except Exception as error:
            self._end.set_exception(error)

    def says(self, words, times=1):
        return until(lambda: sum(words in note for note in self.notes) >= times)

    def finished(self):
        return self._end.result(PATIENCE_S)


class Link:
    """Counts what crosses it, and cuts each connection once that has carried `cut_after` bytes."""

    def __init__(self, address, cut_after=float("inf")):
        self._port, self._cut_after = int(address.partition(":")[2]), cut_after
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.carried = []  # by each connection
        self.ended = False  # whether any has
        self.refusing = False
        self._deaf = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._latest.shutdown(socket.SHUT_RDWR)

    def fall_silent(self, *, downward_only=False):
        """From now on the latest connection swallows what it is given, and neither end is told."""
        self._deaf |= {self._latest_far} if downward_only else {self._latest, self._latest_far}

    def _accept(self):
        while True:
            near = self._listener.accept()[0]
            if self.refusing:
                near.close()
                continue
            with suppress(OSError):
                far = socket.create_connection(("127.0.0.1", self._port))
                self.carried.append(0)
                self._latest, self._latest_far = near, far
                for ends in ((near, far), (far, near)):
                    threading.Thread(
                        target=self._pump, args=(*ends, len(self.carried) - 1), daemon=True
                    ).start()

    def _pump(self, source, sink, index):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self.carried[index] < self._cut_after and (data := source.recv(4096)):
                self.carried[index] += len(data)
                if source not in self._deaf:
                    sink.sendall(data)
                if self._cut_after < float("inf"):
                    threading.Event().wait(0.0005)  # Or the cut would come before anyone has read a byte.
        self.ended = True
        for end in () if source in self._deaf else (source, sink):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
