"""The `memory` aggregator: by hand, and against the others on quadratic losses."""

from dataclasses import replace

import numpy as np
import pytest

from lowtide.aggregation import Round, Update
from lowtide.aggregation.fedavg import FedAvg
from lowtide.aggregation.fedsag import FedSAG
from lowtide.aggregation.memory import Memory
from lowtide.weights.delta import Delta
from lowtide.weights.model import Model
from tests.engine.rig import hello

approx = pytest.approx


def update(client, values, samples=10, rate_scale=1.0, share=1.0, sparsity=0.0):
    delta = Delta.of(np.array(values, np.float64))
    return Update(
        client=client,
        samples=samples,
        round=1,
        rate_scale=rate_scale,
        share=share,
        sparsity=sparsity,
        norm=delta.norm(),
        read=lambda: delta,
    )


class Server:
    def __init__(self, aggregator, fleet, size=1):
        self.aggregator, self.held = aggregator, {}
        model = {"w": np.zeros(size)}
        self.round = Round(
            model=Model.of(hello("a", model).task.layout.packing, model),
            spectral=False,
            updates=[],
            memories={},
            forgotten=[],
            fleet=fleet,
            state={},
            arrays={},
        )

    def step(self, *updates, forget=""):
        forgotten = [self.held.pop(name) for name in forget]
        round_ = replace(self.round, updates=updates, memories=dict(self.held), forgotten=forgotten)
        self.held |= {one.client: one for one in updates}
        return self.aggregator.aggregate(round_)


def test_a_first_round_of_equal_jobs_is_their_mean():
    assert Server(Memory(), "abcd").step(update("a", [4]), update("b", [8])) == approx(6)


def test_clients_count_by_their_data():
    # Each moved 1 for every 10 samples. The typical job has 25, and the directions weigh 1 to 3.
    step = Server(Memory(), "ab", 2).step(update("a", [1, 0], 10), update("b", [0, 3], 30))
    assert step == approx([2.5 * 0.25, 2.5 * 0.75])


def test_memory_stands_in_for_a_client_that_is_away():
    server = Server(Memory(), "ab")
    assert server.step(update("a", [6]), update("b", [2])) == approx(4)
    # Alone, a says what it said before: its bias of 2 is foreseen exactly, and removed.
    assert server.step(update("a", [6])) == approx(4)


def test_a_memory_that_no_longer_predicts_is_not_trusted():
    server = Server(Memory(), "ab")
    server.step(update("a", [6]), update("b", [2]))
    # Only momentum is left: half of 4, and half of the fresh 2.
    assert server.step(update("a", [2])) == approx(3)


def test_a_sparse_update_is_not_expected_to_match_its_memory():
    server = Server(Memory(), "ab")
    server.step(update("a", [6]), update("b", [2]))
    # As above, but four fifths of a's old bias of 2 are still taken off.
    assert server.step(update("a", [2], sparsity=0.9)) == approx((4 + 2 - 0.8 * 2) / 2)


def test_memories_are_rescaled_with_the_learning_rate_and_the_steps():
    server = Server(Memory(), "ab")
    server.step(update("a", [6]), update("b", [2]))
    assert server.step(update("a", [0.6], rate_scale=0.1)) == approx(0.4)

    server = Server(Memory(), "ab")
    server.step(update("a", [4]), update("b", [2], share=0.5))
    assert server.round.arrays["remembered"] == approx(10 * 0.4 + 10 * 0.4)


def test_a_forgotten_client_leaves_no_memory():
    server = Server(Memory(), "abc")
    server.step(update("a", [1]), update("b", [1]), update("c", [-500]))
    server.step(update("a", [1]), update("b", [1]), forget="c")
    assert server.round.arrays["remembered"] == approx(2)
    assert server.round.state["scales"].keys() == {"a", "b"}


def error_after_training(aggregator, seed, chances, drift):
    """Each of 20 clients pulls towards its own optimum. Gives the squared distance from their mean."""
    rng = np.random.default_rng(seed)
    optima = 3 + drift * rng.normal(size=(20, 30))
    server, weights = Server(aggregator, range(20), 30), np.zeros(30)
    for round_ in range(100):
        rate = 1 - round_ / 100
        chosen = sorted(rng.choice(20, 4, replace=False, p=chances / chances.sum()).tolist())
        pulls = {n: 0.2 * rate * (optima[n] - weights + rng.normal(size=30)) for n in chosen}
        weights += server.step(*(update(n, pull, rate_scale=rate) for n, pull in pulls.items()))
    return np.square(weights - optima.mean(0)).mean()


@pytest.mark.parametrize("drift", [0, 1])
@pytest.mark.parametrize("favour", [1, 30])
def test_it_is_never_clearly_worse_than_fedavg_or_fedsag(favour, drift):
    chances = np.array([favour] * 4 + [1.0] * 16)
    memory, *others = (
        np.mean([error_after_training(kind(), seed, chances, drift) for seed in range(3)])
        for kind in (Memory, FedAvg, FedSAG)
    )
    assert memory < min(others) + 0.02
