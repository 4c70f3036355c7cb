"""Takes an audit: forward passes over a sample of the training data, boiled down to a few figures."""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lowtide.audit import Audit, as_points, by_class
from lowtide.tensors import Array
from lowtide.worker.batches import Batch
from lowtide.worker.trainer import Trainer, classifies, per_sample

_LEAST_SIGNAL_LENGTH = 8


def _roughness(inputs: Any) -> Array:
    """For each image or sound, 1 minus the correlation of neighbouring values. Other inputs give nothing."""
    if not isinstance(inputs, Tensor) or not inputs.is_floating_point() or inputs.ndim < 3:
        return np.empty(0)
    if inputs.shape[-1] < _LEAST_SIGNAL_LENGTH:
        return np.empty(0)
    signals = inputs.float().flatten(-2 if inputs.ndim > 3 else -1)
    steps = inputs.float().diff().square().flatten(1).mean(1)
    variances = signals.var(-1).flatten(1).mean(1)
    return (steps / (2 * variances))[variances > 0].cpu().numpy()


def _labelled(output: Any, target: Any, size: int) -> tuple[Array, Array] | None:
    """A point and a class for each sample, if the task gives each sample one class."""
    if not (isinstance(output, Tensor) and isinstance(target, Tensor)) or target.numel() != size:
        return None
    if output.numel() == size and bool(((target == 0) | (target == 1)).all()):
        output = output.reshape(size, 1) * output.new_tensor([0, 1])  # One logit stands for two.
    elif not classifies(output, target) or target.is_floating_point():
        return None
    return as_points(output.float().cpu().numpy()), target.reshape(size).long().cpu().numpy()


def take_audit(trainer: Trainer, batches: Iterable[Batch]) -> Audit:
    losses, mismatched, labelled, roughness = [], [], [], [np.empty(0)]
    trainer.module.eval()
    with ExitStack() as hooks, torch.no_grad():
        with suppress(RuntimeError):  # A TorchScript model takes no hooks, so its inputs go unseen.
            hooks.enter_context(
                trainer.module.register_forward_pre_hook(
                    lambda _, inputs: roughness.extend(map(_roughness, inputs[:1]))
                )
            )
        for batch, size in batches:
            output, target = trainer.forward(batch)
            losses.append(per_sample(trainer.loss(output, target), size))
            shifted = (
                target.roll(len(target) // 2, 0) if isinstance(target, Tensor) and target.ndim else target
            )
            mismatched.append(per_sample(trainer.loss(output, shifted), size))
            labelled.append(_labelled(output, target, size))
    loss, rough = torch.cat(losses).double(), np.concatenate(roughness)
    pairs = [pair for pair in labelled if pair]
    if len(pairs) < len(labelled):
        pairs = [(np.empty((0, 0)), np.empty(0, int))]
    return Audit(
        loss=loss.mean().item(),
        loss_error=loss.std(correction=0).item() / len(loss) ** 0.5,
        mismatched_loss=torch.cat(mismatched).double().mean().item(),
        roughness=float(rough.mean()) if len(rough) else 0.0,
        **by_class(*map(np.concatenate, zip(*pairs, strict=True))),
    )
