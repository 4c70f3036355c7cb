"""Trains, probes and scores a task's model. One trainer can serve many sites in turn."""

import math
import random
from collections.abc import Iterable, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from lowtide import seeds
from lowtide.errors import LowtideError, blame
from lowtide.layout import Layout
from lowtide.messages import Job
from lowtide.task import Metric, Task
from lowtide.worker import weights
from lowtide.worker.batches import Batch
from lowtide.worker.flops import counting_flops, plain_kernels

LEARNING_RATE = 0.02
MOMENTUM = 0.9

ACCURACY = Metric("accuracy", lambda output, target: output.argmax(1) == target)


def seed_everything(seed: int, device: torch.device) -> None:
    """Seed the generators that a task's dropout and augmentation might draw from."""
    random.seed(seed)
    np.random.seed(seed)
    # With no accelerator, torch.manual_seed spends milliseconds queueing a seed for each kind there might be.
    (torch.default_generator if device.type == "cpu" else torch).manual_seed(seed)


def device_named(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        cause = str(error).splitlines()[0]
        raise LowtideError(
            f'Cannot train on the device {name!r} ({cause}). Name another, or "auto".'
        ) from None


def per_sample(values: Tensor | float, size: int) -> Tensor:
    """One value for each sample. A batch's single value stands for each of them."""
    values = torch.as_tensor(values).detach().float()
    return values.reshape(size, -1).mean(1) if values.shape[:1] == (size,) else values.mean().expand(size)


class Rehearsal(NamedTuple):
    flops_per_sample: float
    logits: int
    metrics: Sequence[Metric]


def classifies(output: Any, target: Any) -> bool:
    tensors = isinstance(output, Tensor) and isinstance(target, Tensor)
    return tensors and output.ndim == 2 and output.shape[1] > 1 and target.ndim == 1


def _sgd(parameters: list[nn.Parameter]) -> Optimizer:
    return torch.optim.SGD(parameters, lr=LEARNING_RATE, momentum=MOMENTUM)


def _add_proximal_term(optimizer: Optimizer, parameters: list[nn.Parameter], mu: float) -> None:
    """FedProx: μ/2 · ‖w − w₀‖² joins the loss, by way of its gradient, so a task's own step gets it too."""
    anchors = [parameter.detach().clone() for parameter in parameters]

    def pull(*_: object) -> None:
        for parameter, anchor in zip(parameters, anchors, strict=True):
            if parameter.grad is not None:
                parameter.grad = mu * (parameter.detach() - anchor) + parameter.grad

    optimizer.register_step_pre_hook(pull)


class Trainer:
    def __init__(self, task: Task, *, seed: int, device: str) -> None:
        self.task = task
        self.device = device_named(device)
        self._seed = seeds.derive(seed, "model")
        self.reset()

    def reset(self) -> None:
        """Build the model as it is before any training."""
        seed_everything(self._seed, self.device)
        with blame("The task's model function"):
            model = deepcopy(given) if isinstance(given := self.task.model, nn.Module) else given()
            if not isinstance(model, nn.Module):
                raise LowtideError(
                    f"The task's model function gave a {type(model).__name__}, not a module. "
                    "Return an nn.Module."
                )
            self.module = model.to(self.device)

    @cached_property
    def layout(self) -> Layout:
        """Ask only after `rehearse`, when lazy modules have their shapes."""
        return weights.layout_of(self.module)

    def rehearse(self, batch: Batch) -> Rehearsal:
        """Try one batch, so a broken task fails at once."""
        seed_everything(self._seed, self.device)  # Lazy modules draw their weights now.
        self.module.eval()
        with counting_flops() as counter:
            output, target = self.forward(batch[0])
        size = sum(parameter.numel() for parameter in self.module.parameters())
        default = (
            ACCURACY if classifies(output, target) else Metric("loss", self.loss, higher_is_better=False)
        )
        metrics = self.task.metrics or [default]
        self.score([batch], metrics)
        return Rehearsal(
            flops_per_sample=counter.get_total_flops() / batch[1] or 2.0 * size,
            logits=output.shape[1] if classifies(output, target) else 0,
            metrics=metrics,
        )

    def train(self, batches: Iterable[Batch], job: Job) -> tuple[int, float]:
        """Take a step for each batch. Gives the number of samples, and their losses' root mean square."""
        optimizer = self._optimizer(job)
        self.module.train()
        step = self.task.step or self._step
        samples, squares = 0, torch.zeros((), device=self.device)
        for batch, size in batches:
            if (loss := step(self.module, batch, optimizer)) is None:
                raise LowtideError("The task's step function must return the loss.")
            squares += per_sample(loss, size).square().sum()
            samples += size
        self.module.zero_grad()
        return samples, math.sqrt(squares.item() / max(samples, 1))

    def gradient_rms(self, singles: Iterable[Batch]) -> float:
        """sqrt(mean ‖∇f(k)‖²) over batches of one sample. A loop works for every model; vmap does not."""
        self.module.eval()
        parameters = self._trainable()
        squares = []
        with plain_kernels():
            for batch, _ in singles:
                loss = self.loss(*self.forward(batch)).mean()
                gradients = (
                    g for g in torch.autograd.grad(loss, parameters, allow_unused=True) if g is not None
                )
                squares.append(sum(g.to_dense().float().square().sum().item() for g in gradients))
        return math.sqrt(sum(squares) / len(squares))

    def score(self, batches: Iterable[Batch], metrics: Sequence[Metric]) -> dict[str, float]:
        """The mean of the loss and of each metric. Empty if there are no samples."""
        self.module.eval()
        measures = {"loss": self.loss} | {metric.name: metric.compute for metric in metrics}
        totals, samples = dict.fromkeys(measures, 0.0), 0
        with torch.no_grad():
            for batch, size in batches:
                output, target = self.forward(batch)
                for name, measure in measures.items():
                    totals[name] += per_sample(measure(output, target), size).sum().item()
                samples += size
        return {name: total / samples for name, total in totals.items() if samples}

    def _trainable(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.module.parameters() if parameter.requires_grad]

    def _optimizer(self, job: Job) -> Optimizer:
        parameters = self._trainable()
        optimizer = (self.task.optimizer or _sgd)(parameters)
        for group in optimizer.param_groups:
            if group.get("lr"):  # Some optimisers choose their own.
                group["lr"] = (job.learning_rate or group["lr"]) * job.rate_scale
        if job.proximal:
            _add_proximal_term(optimizer, parameters, job.proximal)
        return optimizer

    def forward(self, batch: Any) -> tuple[Any, Any]:
        if self.task.forward:
            return self.task.forward(self.module, batch)
        if not isinstance(batch, tuple | list) or len(batch) != 2:
            raise LowtideError(
                "The task's samples are not (input, target) pairs, so it needs a forward function."
            )
        return self.module(batch[0]), batch[1]

    def loss(self, output: Any, target: Any) -> Tensor:
        if self.task.loss:
            return self.task.loss(output, target)
        if target.is_floating_point() and output.shape[1:] in ((), (1,)):
            raise LowtideError(
                "The default loss is for classes. Give the task one, such as loss=nn.MSELoss()."
            )
        return nn.functional.cross_entropy(output, target, reduction="none")

    def _step(self, _: nn.Module, batch: Any, optimizer: Optimizer) -> Tensor:
        optimizer.zero_grad()
        loss = self.loss(*self.forward(batch))
        loss.mean().backward()
        optimizer.step()
        return loss
