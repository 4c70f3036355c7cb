"""A task: the user's model and data, and optionally how to train and score it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from lowtide import plugins
from lowtide.errors import LowtideError
from lowtide.flower import FlowerTask, is_flower
from lowtide.settings import Settings
from lowtide.site import Site

if TYPE_CHECKING:
    from torch import Tensor, nn
    from torch.optim import Optimizer

BUILTIN = {"images": "lowtide.tasks.images:images"}


@dataclass(frozen=True)
class Metric:
    """`compute(output, target)` gives a value for each sample of a batch, or their mean."""

    name: str
    compute: Callable[[Any, Any], Tensor | float]
    higher_is_better: bool = True


@dataclass(frozen=True, kw_only=True)
class Task:
    """`data` gives a site's map-style data set, or a pair of them: training and held-out."""

    model: Callable[[], nn.Module] | nn.Module
    data: Callable[[Site], Any]
    # (output, target) to each sample's loss, or their mean. The default is cross-entropy.
    loss: Callable[[Any, Any], Tensor] | None = None
    # Trainable parameters to an optimiser, made anew for each job. The default is SGD with momentum.
    optimizer: Callable[[list[nn.Parameter]], Optimizer] | None = None
    # The first is the task's own. The default is accuracy for a classifier, and otherwise the loss.
    metrics: Sequence[Metric] = ()
    # (model, batch) to (output, target), for batches that are not (input, target) pairs.
    forward: Callable[[nn.Module, Any], tuple[Any, Any]] | None = None
    # (model, batch, optimizer) to the loss, in place of the usual training step.
    step: Callable[[nn.Module, Any, Optimizer], Tensor | float] | None = None
    # A list of samples to a batch.
    collate: Callable[[list[Any]], Any] | None = None
    # What the outputs stand for, in order. A site that lists other names is refused.
    labels: Sequence[str] = ()


def load_task(settings: Settings) -> Task | FlowerTask:
    """What `[task]` names: a Task, a function from the section's other keys to one, or a Flower client."""
    section, found = settings.task, settings.given_task
    if found is None:
        found = plugins.find(section.entry, key="task.entry", builtin=BUILTIN, base=settings.base)
    if isinstance(found, Task) and section.options:
        raise LowtideError(
            f"Unknown key task.{min(section.options)}: {section.entry} is a Task, which takes no options. "
            "To take some, make it a function that returns a Task."
        )
    if (inspect.isroutine(found) or isinstance(found, partial | type)) and not is_flower(found):
        found = plugins.call(found, section.options, section="task", own_keys=["entry"])
    if is_flower(found):
        return FlowerTask(found, section.options)
    if not isinstance(found, Task):
        raise LowtideError(
            f"task.entry: {section.entry} gives a {type(found).__name__}, not a lowtide.Task. "
            "Make one with Task(model=..., data=...)."
        )
    if settings.given_task is not None and not hasattr(build := found.model, "state_dict"):
        return replace(found, model=lambda: deepcopy(build()))  # It may give a module that its caller keeps.
    return found
