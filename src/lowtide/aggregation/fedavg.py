"""FedAvg (McMahan et al. 2017): the mean of the updates, weighted by data size."""

from lowtide.aggregation import Round
from lowtide.tensors import Array


class FedAvg:
    def aggregate(self, round_: Round) -> Array:
        step = round_.zeros()
        samples = sum(update.samples for update in round_.updates)
        for update in round_.updates:
            update.read().add_to(step, update.samples / samples)
        return step
