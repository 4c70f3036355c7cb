"""A worker around a Flower NumPyClient, whose `fit` is one step that cannot be seen into or cut short."""

from collections.abc import Callable, Mapping
from numbers import Real

import numpy as np
import torch

from lowtide import seeds
from lowtide.energy import TRAINING_PASSES
from lowtide.errors import LowtideError, blame
from lowtide.fleet import Member
from lowtide.flower import FlowerTask
from lowtide.messages import Client, Hello, Job, Report, TaskShape
from lowtide.tensors import Array, Tensors
from lowtide.weights.model import Model
from lowtide.worker.base import BaseWorker
from lowtide.worker.flops import counting_flops
from lowtide.worker.flower_layout import describe
from lowtide.worker.outbox import Reader, nothing
from lowtide.worker.trainer import seed_everything
from lowtide.worker.updates import encode_update

_ROUND_KEYS = "server_round", "server-round", "current_round"


def _numbers(metrics: Mapping[str, object]) -> dict[str, float]:
    return {name: float(value) for name, value in metrics.items() if isinstance(value, Real)}


class FlowerWorker(BaseWorker):
    def __init__(self, task: FlowerTask, device: torch.device, member: Member) -> None:
        site, self.device, self._options = member.site, device, task.options
        if site.corruption:
            raise LowtideError("fleet.corrupt cannot reach a Flower client's data. Leave it out.")
        seed_everything(seeds.derive(site.seed, "model"), device)
        self._client, self._in_percent = task.client(site), False
        # Only by fitting and evaluating does a Flower client say how much data it has.
        with blame("On its first try, the Flower client"):
            self._layout, self._first = describe(self._client)
            with counting_flops() as counter:
                trained, samples, _ = self._fit(self._first, 1)
            heldout, scores = self._evaluate(trained, 1)
        size = sum(array.size for array in self._first.values())
        client = Client(
            name=site.name,
            region=member.region,
            profile=member.profile,
            samples=samples,
            heldout_samples=heldout,
            flops_per_sample=counter.get_total_flops() / (TRAINING_PASSES * samples) or 2.0 * size,
            opaque=True,
        )
        metric = "accuracy" if "accuracy" in scores else "loss"
        self.hello = Hello(
            client=client,
            task=TaskShape(layout=self._layout, metric=metric, higher_is_better=metric != "loss"),
        )

    def model(self) -> Model:
        return Model.of(self._layout.packing, self._sent(self._first))

    def _sent(self, tensors: Tensors) -> Tensors:
        return {name: tensors[name] for name in self._layout.sent}

    def _arguments(self, tensors: Tensors, round_: int) -> tuple[list[Array], dict[str, object]]:
        """Copies, since a client may train them in place."""
        config = dict.fromkeys(_ROUND_KEYS, round_) | {**self._options}
        return [np.array(tensors[name]) for name in self._first], config

    def _evaluate(self, tensors: Tensors, round_: int) -> tuple[int, dict[str, float]]:
        loss, samples, metrics = self._client.evaluate(*self._arguments(tensors, round_))
        scores = {"loss": float(loss)} | _numbers(metrics) if samples else {}
        self._in_percent |= scores.get("accuracy", 0) > 1
        if self._in_percent and "accuracy" in scores:
            scores["accuracy"] /= 100
        return int(samples), scores

    def _fit(self, tensors: Tensors, round_: int) -> tuple[Tensors, int, dict[str, float]]:
        arrays, samples, metrics = self._client.fit(*self._arguments(tensors, round_))
        if [np.shape(array) for array in arrays] != [array.shape for array in self._first.values()]:
            raise LowtideError("The Flower client's fit must return arrays of the shapes that it was given.")
        if samples < 1:
            raise LowtideError(f"The Flower client's fit trained on {samples} examples. Give it some data.")
        pairs = zip(self._first.items(), arrays, strict=True)
        return (
            {name: np.asarray(new, old.dtype) for (name, old), new in pairs},
            int(samples),
            _numbers(metrics),
        )

    def _work(
        self, job: Job, snapshot: Reader, residual: Reader, may_go_on: Callable[[], bool]
    ) -> tuple[Report, bytes, Array]:
        layout, client = self._layout, self.hello.client
        if job.kind == "snapshot":
            return Report(), self.model().snapshot.tobytes(), nothing()
        tensors = self._first | layout.with_aliases(Model(layout.packing, snapshot()))
        scored, scores = self._evaluate(tensors, job.round)
        report = Report(scores=scores, scored_samples=min(scored, client.heldout_samples))
        if job.kind == "evaluate":
            return report, b"", nothing()
        trained, steps, going = 0, 0, True
        while going:
            tensors, samples, metrics = self._fit(tensors, job.round)
            trained, steps = trained + min(samples, client.samples), steps + 1
            going = may_go_on() and steps < job.steps
        loss = metrics.get("train_loss", metrics.get("loss", scores.get("loss", 0.0)))
        done = {"trained_samples": trained, "loss_rms": abs(loss), "steps_left": job.steps - steps}
        return report.model_copy(update=done), *encode_update(
            layout.packing, job.coding, snapshot, self._sent(tensors), residual
        )
