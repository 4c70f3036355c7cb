"""A run's model-sized arrays on disk: two files that take turns, so that one is always whole."""

import math
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from lowtide import files
from lowtide.dtypes import dtype_named
from lowtide.engine.keeper import Keeper
from lowtide.tensors import Array
from lowtide.weights.model import Model
from lowtide.weights.packing import Packing


class Checkpoint(BaseModel):
    """Says what a file holds: a snapshot, the vector owed if there is one, then the aggregator's arrays."""

    slot: int
    owed: bool
    arrays: dict[str, tuple[str, tuple[int, ...]]]  # dtypes and shapes

    def path(self, folder: Path) -> Path:
        return folder / f"checkpoint-{self.slot}"

    @classmethod
    def write(cls, folder: Path, keeper: Keeper, *, last: "Checkpoint | None", durable: bool) -> "Checkpoint":
        arrays = {name: np.asarray(array) for name, array in keeper.arrays.items()}
        checkpoint = cls(
            slot=1 - last.slot if last else 0,
            owed=keeper.owed is not None,
            arrays={name: (array.dtype.name, array.shape) for name, array in arrays.items()},
        )
        owed = [] if keeper.owed is None else [keeper.owed]
        files.overwrite(
            checkpoint.path(folder), [keeper.model.snapshot, *owed, *arrays.values()], durable=durable
        )
        return checkpoint

    def read(self, folder: Path, packing: Packing) -> Keeper:
        offset = 0

        def take(dtype: str, *shape: int) -> Array:
            nonlocal offset
            raw = files.read_array(self.path(folder), dtype_named(dtype).itemsize * math.prod(shape), offset)
            offset += raw.size
            return raw.view(dtype).reshape(shape)

        return Keeper(
            model=Model(packing, take("uint8", packing.snapshot_bytes)),
            owed=take(packing.dtype.name, packing.size) if self.owed else None,
            arrays={name: take(dtype, *shape) for name, (dtype, shape) in self.arrays.items()},
        )
