"""An exported model as a state dict. Frozen tensors never travel, so they come from the task."""

from pathlib import Path

import safetensors.torch
from torch import Tensor

from lowtide import files
from lowtide.errors import LowtideError
from lowtide.settings import Settings
from lowtide.tensors import digest_of
from lowtide.worker.weights import to_numpy
from lowtide.worker.workshop import Workshop


def state_dict(path: Path, settings: Settings | None) -> dict[str, Tensor]:
    trained, frozen = safetensors.torch.load(path.read_bytes()), files.frozen_of(path)
    if not (frozen and settings):
        return trained
    trainer = Workshop(settings, "cpu").trainer
    own = trainer.module.state_dict() if trainer else {}
    for name, digest in frozen.items():
        if name not in own or digest_of(to_numpy(own[name])) != digest:
            raise LowtideError(
                f"This task's frozen tensor {name!r} is not the run's. Use the agents' run file."
            )
    return {name: tensor.clone() for name, tensor in own.items() if name not in trained} | trained
