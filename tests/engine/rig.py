"""Drives a real run, store included, with clients whose answers the test writes."""

import math
import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np

from lowtide import codec
from lowtide.audit import UNREMARKABLE
from lowtide.energy import Profile
from lowtide.layout import Layout, TensorSpec
from lowtide.messages import Client, Hello, Report, TaskShape
from lowtide.preparation import prepare
from lowtide.run import Arrival, Run
from lowtide.settings import Settings
from lowtide.units import format_time, parse_time
from lowtide.weights.buffers import write_buffers
from lowtide.weights.changes import BUFFERS
from lowtide.weights.model import Model

START_S = parse_time("2021-01-08T00:00Z")
# Training a sample takes a second and 3,600 J, which is 0.1 g at 100 g/kWh. Transfers are almost free.
PROFILE = Profile(watts=3600, gflops=3, mbit_s=1e9)

# Methods whose results are easy to work by hand. DEFAULTS gives those of a run of ordinary length.
PLAIN = {
    "screening": {"method": "off"},
    "selection": {"policy": "random"},
    "aggregation": {"method": "fedavg"},
}
DEFAULTS = {"screening": {}, "selection": {}, "aggregation": {"method": "memory"}}


class Heard:
    def __init__(self):
        self.rounds, self.problems, self.notes = [], [], []

    def status(self, status):
        self.latest = status

    def round(self, record):
        self.rounds.append(record)

    def note(self, text):
        self.notes.append(text)

    def problem(self, client, text):
        self.problems.append(f"{client}: {text}")


def write_trace(folder, regions):
    """Each region is a function from the hour, counted from START_S, to its intensity."""
    rows = [
        f"{format_time(START_S + 3600 * hour)},{region},{intensity(hour)}"
        for region, intensity in regions.items()
        for hour in range(-168, 48)
    ]
    (folder / "grid.csv").write_text("\n".join(["timestamp,region,gco2_per_kwh", *rows]))


def hello(name, model, *, samples=10, heldout=3, region="flat", buffers=(), profile=PROFILE, meter=""):
    tensors = [
        TensorSpec(
            name=key, shape=a.shape, dtype=a.dtype.name, role="buffer" if key in buffers else "trainable"
        )
        for key, a in model.items()
    ]
    client = Client(
        name=name,
        region=region,
        profile=profile,
        meter=meter,
        samples=samples,
        heldout_samples=heldout,
        flops_per_sample=1e9,
    )
    task = TaskShape(layout=Layout(tensors=tensors), metric="accuracy", higher_is_better=True)
    return Hello(client=client, task=task)


def audit(loss=1.0):
    """Of a task with no classes, whose model would lose 10 on mismatched targets."""
    return replace(UNREMARKABLE, loss=loss)


def update(model, tensors):
    """An exact payload, which is only as right as `tensors` are."""
    parts = {name: values for name, values in tensors.items() if name not in model.packing.buffers}
    if buffers := write_buffers(model.packing, tensors, model):
        parts[BUFFERS] = np.frombuffer(buffers, np.uint8)
    return codec.encode(parts, exact=parts)


def setup_in(folder, *, made_up=False, **sections):
    if not (folder / "grid.csv").exists():
        write_trace(folder, {"flat": lambda hour: 100})
    document = {"task": {}, "compression": {"method": "off"}} | PLAIN | sections
    document["carbon"] = {"source": "grid.csv"} | sections.get("carbon", {})
    document["run"] = {"start": format_time(START_S)} | sections.get("run", {})
    return prepare(Settings.model_validate(document).at(folder), folder / "out", made_up=made_up)


class Rig:
    def __init__(self, run, heard, model, online):
        self.run, self.engine, self.heard = run, run.engine, heard
        self.first_model, self.online = model, online
        self.losses = {}  # what each client's audit will say, if not 1

    @property
    def packing(self):
        return self.engine.layout.packing

    @property
    def model(self):
        return {name: values.copy() for name, values in self.engine.keeper.model.items()}

    def kept_payloads(self):
        with closing(sqlite3.connect(self.run.store.spool.parent / "run.db")) as database:
            return database.execute("SELECT count(*) FROM payloads").fetchone()[0]

    def jobs(self):
        """The next step's jobs by client, after supplying the first model if asked."""
        jobs = self.run.advance(self.online) or []
        if jobs and jobs[0].kind == "snapshot":
            self.answer(jobs[0], payload=Model.of(self.packing, self.first_model).snapshot.tobytes())
            return self.jobs()
        return {job.client: job for job in jobs}

    def answer(self, job, tensors=None, payload=None, **claims):
        client = self.engine.clients[job.client]
        if payload is None and job.kind == "train":
            tensors = tensors or {name: np.zeros_like(a) for name, a in self.first_model.items()}
            payload = update(self.engine.keeper.model, tensors)
        if payload is None and job.kind == "audit":
            payload = audit(self.losses.get(job.client, 1.0)).to_bytes()
        honest = {
            "energy_j": PROFILE.energy_j(client.most_flops(job), 1),
            "trained_samples": client.most_trained(job),
            "loss_rms": 1.0,
            "gradient_rms": 1.0,
            "scored_samples": client.heldout_samples if job.kind in ("train", "evaluate") else 0,
            "scores": {"accuracy": 0.5},
        }
        return self.run.receive([Arrival(job.id, Report(**honest | claims), payload or b"")]).get(job.id)

    def round(self, **updates):
        """Answer a round with these clients' updates, lose its other jobs, and give the next model."""
        for name, job in self.jobs().items():
            if name in updates:
                self.answer(job, updates[name])
            else:
                self.run.lose(job.id, "silent")
        self.jobs()
        return self.model

    def finish(self, until_round=math.inf):
        """Answer every job, to the end or until that many rounds have been committed."""
        while (jobs := self.jobs()) and self.engine.state.round < until_round:
            for job in jobs.values():
                self.answer(job)

    def entries(self, kind):
        return [entry for entry in self.run.store.entries() if entry.job.kind == kind]


@contextmanager
def running(folder, model, clients, *, buffers=(), **sections):
    """`clients` maps each name to its number of samples, or to more arguments of `hello`."""
    heard = Heard()
    with Run(setup_in(folder, **sections), heard, durable=False) as run:
        for name, about in clients.items():
            run.join(
                hello(
                    name, model, buffers=buffers, **about if isinstance(about, dict) else {"samples": about}
                )
            )
        yield Rig(run, heard, model, set(clients))


def w(*values):
    return {"w": np.array(values, np.float32)}
