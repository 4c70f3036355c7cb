import pytest
import torch

from lowtide.worker.flops import COUNTED_STEPS, counting_flops


@pytest.mark.parametrize("steps", [1, COUNTED_STEPS, COUNTED_STEPS + 50])
def test_steps_that_are_not_watched_count_as_the_first_ones_did(steps):
    model = torch.nn.Linear(3, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with counting_flops() as flops:
        for _ in range(steps):
            model(torch.ones(5, 3)).sum().backward()
            optimizer.step()
        assert torch.backends.mkldnn.enabled == (steps >= COUNTED_STEPS)
    # A product forwards, and one for the weights' gradient.
    assert flops() == steps * 2 * (2 * 5 * 3 * 2) and torch.backends.mkldnn.enabled
