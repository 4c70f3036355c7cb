"""Aggregators turn a round's updates into one step for the trainable values. They never see buffers.

They work on vectors, which hold all those values in a row. Sums, lengths and dot products need nothing
more. For anything else, a round turns vectors into named tensors and back.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from lowtide.tensors import Array, Tensors
from lowtide.weights.delta import Delta
from lowtide.weights.model import Model

BUILTIN = {
    "memory": "lowtide.aggregation.memory:Memory",
    "fedavg": "lowtide.aggregation.fedavg:FedAvg",
    "fedsag": "lowtide.aggregation.fedsag:FedSAG",
    "trimmed-mean": "lowtide.aggregation.trimmed_mean:TrimmedMean",
}


@dataclass(frozen=True, kw_only=True)
class Update:
    """A client's trained weights minus the model it began with, clipped. It stays compressed until read."""

    client: str
    samples: float  # up to the cap on one client's weight
    round: int
    rate_scale: float  # the schedule's factor on the learning rate in that round
    share: float  # of a whole job's steps
    sparsity: float  # the share of values that compression pruned, and left to the client's later updates
    norm: float
    read: Callable[[], Delta]


@dataclass(frozen=True, kw_only=True)
class Round:
    model: Model  # tensors by name; not to be changed
    spectral: bool  # whether the run's vectors are
    updates: Sequence[Update]  # at least one, in client order
    memories: Mapping[str, Update]  # each client's last update before this round, if kept
    forgotten: Sequence[Update]  # the memories of clients that left or were excluded since the last call
    fleet: Sequence[str]  # every client that has neither left nor been excluded
    state: dict[str, Any]  # the aggregator's own JSON values, saved with the run
    arrays: Tensors  # and its own arrays, likewise

    def zeros(self) -> Array:
        return self.model.packing.zeros()

    def tensors(self, vector: Array) -> Tensors:
        return self.model.packing.tensors(vector, spectral=self.spectral)

    def vector(self, tensors: Mapping[str, Array]) -> Array:
        """Tensors that are left out count as zero."""
        return self.model.packing.add_tensors(self.zeros(), tensors.items(), spectral=self.spectral)

    def kept(self, name: str) -> Array:
        """A vector in `arrays`, which is zero at first."""
        if name not in self.arrays:
            self.arrays[name] = self.zeros()
        return self.arrays[name]


class Aggregator(Protocol):
    """An aggregator that sets `keeps_updates = True` is given `memories`.

    One that sets `needs_whole_updates = True` is given updates that `auto` compression has not pruned.
    """

    def aggregate(self, round_: Round) -> Array:
        """The vector to add to the model."""
