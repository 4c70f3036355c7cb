"""The stages of `lowtide check`: each kind of job that a run would send, done once and small."""

import inspect
import linecache
import math
import re
import socket
import sys
import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from lowtide import fleet, initial_model, processes
from lowtide.compression import Codings
from lowtide.energy import PROFILES
from lowtide.engine import checks
from lowtide.errors import LowtideError, is_users
from lowtide.flower import FlowerTask
from lowtide.messages import Job, JobKind
from lowtide.methods import load_methods
from lowtide.preparation import prepare
from lowtide.report.wording import metric_value
from lowtide.settings import Settings
from lowtide.site import Site
from lowtide.units import counted, format_bytes
from lowtide.weights.changes import Changes
from lowtide.worker.outbox import Answer, nothing
from lowtide_cli.showing import Finding

STEPS = 10
SAMPLES = 8


def _definitions(task: object) -> Iterator[str]:
    for name, part in getattr(task, "__dict__", {}).items():
        if inspect.isfunction(part) or inspect.isclass(part):
            try:
                file, line = inspect.getsourcefile(part), inspect.getsourcelines(part)[1]
            except (OSError, TypeError):
                continue
            if file and is_users(file):
                yield f"\n    its {name} is at {file}, line {line}: {linecache.getline(file, line).strip()}"


def _located(text: str, task: object) -> str:
    """With the line that failed or, if it was in a library, the task's own definitions."""
    if match := re.search(r"\(([^()]+), line (\d+)\)$", text):
        return f"{text}\n    {match[2]} | {linecache.getline(match[1], int(match[2])).strip()}"
    return text + "".join(_definitions(task))


class _Trial:
    def __init__(self, settings: Settings, name: str | None, model: Path | None, device: str) -> None:
        run = settings.run.model_copy(update={"initial_model": str(model)}) if model else settings.run
        self._settings, self._name, self._device = settings.model_copy(update={"run": run}), name, device
        self.task: object = None

    def _site(self) -> Site:
        numbered = self._settings.fleet.names or self._name or isinstance(self.task, FlowerTask)
        named = fleet.sites(self._settings) if numbered else []
        own = Site(name=self._name or socket.gethostname(), seed=self._settings.run.seed)
        return next((site for site in named if self._name in (None, site.name)), own)

    def load(self) -> str:
        from lowtide.worker.workshop import Workshop

        settings, methods = self._settings, load_methods(self._settings)
        tensors, workshop = initial_model.read(settings), Workshop(settings, self._device)
        self.task = workshop.task
        self._worker = workshop.worker(
            fleet.Member(site=self._site(), region="?", profile=PROFILES["server"])
        )
        client, layout = self._worker.hello.client, self._worker.hello.task.layout
        with initial_model.blamed(settings):
            first = self._worker.model() if tensors is None else checks.model_from_file(tensors, layout)
        self._client, self._layout, self._snapshot = client, layout, first.snapshot
        self._codings = Codings(
            settings.compression, layout.packing, whole_updates=methods.needs_whole_updates
        )
        return (
            f"{client.name} has {counted(client.samples, 'training sample')} and "
            f"{client.heldout_samples:,} held out. {layout.packing.size:,} parameters train, "
            f"on {workshop.device}."
        )

    def _do(self, kind: JobKind, **particulars: Any) -> Answer:
        training = self._settings.training
        own = {"batch_size": training.batch_size, "learning_rate": training.learning_rate or 0.0}
        job = Job(id=1, kind=kind, round=1, client=self._client.name, seed=0, **own | particulars)
        answer = self._worker.run(job, self._snapshot.copy, nothing)
        if answer.report.failed:
            raise LowtideError(answer.error)
        try:
            checks.check_report(answer.report, job, self._client)
        except checks.Refused as error:
            raise LowtideError(
                f"A coordinator would refuse this: {error}. Check the data and the loss."
            ) from None
        return answer

    def train(self) -> str:
        training = self._settings.training
        steps, began_s = min(STEPS, self._client.batches(training.batch_size)), time.perf_counter()
        self._update = self._do("train", steps=steps, proximal=training.proximal, coding=self._codings.up(1))
        time_s, loss = time.perf_counter() - began_s, self._update.report.loss_rms
        return f"{counted(steps, 'step')} in {time_s:.2f} s, with a loss of {loss:.3g}."

    def probe(self) -> str:
        if isinstance(self.task, FlowerTask):
            return "A Flower client is not screened. Only its updates are checked."
        samples = min(SAMPLES, self._client.samples)
        self._do("audit", audit_samples=samples)
        norm = self._do("probe", probe_samples=samples).report.gradient_rms
        return f"It can be audited and probed. Its gradient norm is {norm:.3g}."

    def encode(self) -> str:
        size, dense = len(self._update.payload), self._layout.dense_bytes
        if not Changes(self._layout.packing, self._update.payload).delta().norm():
            raise LowtideError(
                "Training changed no parameter. Check the optimizer, and that the loss depends on them."
            )
        return f"An update takes {format_bytes(size)}, and {format_bytes(dense)} as float32."

    def evaluate(self) -> str:
        report, metric = self._do("evaluate").report, self._worker.hello.task.metric
        if not report.scored_samples:
            return "Nothing is held out, so this site cannot score the model."
        if not math.isfinite(value := report.scores.get(metric, math.nan)):
            raise LowtideError(f"Its {metric} is {value}. Check the held-out data, and the metric.")
        scores = ", ".join(f"{name} {metric_value(name, value)}" for name, value in report.scores.items())
        which = self._settings.run.initial_model or "the untrained model"
        return f"{scores} for {which}, on {counted(report.scored_samples, 'held-out sample')}."


def stages(settings: Settings, name: str | None, model: Path | None, device: str) -> Iterator[Finding]:
    """Up to the first that fails."""
    processes.require_torch()
    trial = _Trial(settings, name, model, device)
    for stage in (trial.load, trial.train, trial.probe, trial.encode, trial.evaluate):
        try:
            with redirect_stdout(sys.stderr):  # A task may print.
                text = stage()
        except LowtideError as error:
            yield Finding(stage.__name__, "failed", _located(str(error), trial.task))
            return
        yield Finding(stage.__name__, "ok", text)
    try:
        prepare(settings, Path(), made_up=True).source.close()
    except LowtideError as error:
        yield Finding("run", "note", f"{error} That matters only where the run is held, and not to an agent.")
