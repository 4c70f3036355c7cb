"""FedSAG of arXiv 2606.18758: each client's last update stands in for it while it is away.

The step is the mean memory of the whole fleet, plus the participants' mean change from their memories.
Only the sum of the memories is held as an array.
"""

from lowtide.aggregation import Round
from lowtide.tensors import Array


class FedSAG:
    keeps_updates = True

    def aggregate(self, round_: Round) -> Array:
        change, remembered = round_.zeros(), round_.kept("remembered")
        for update in round_.updates:
            update.read().add_to(change, 1.0)
            if memory := round_.memories.get(update.client):
                memory.read().add_to(change, -1.0)
        for memory in round_.forgotten:
            memory.read().add_to(remembered, -1.0)
        remembered += change
        # The mean memory before the change, plus the mean change, with no third vector.
        change *= len(round_.fleet) / len(round_.updates) - 1
        change += remembered
        change /= len(round_.fleet)
        return change
