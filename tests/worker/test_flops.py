"""Counts against arithmetic, and code that must run under the counter as it does without."""

import weakref

import pytest
import torch
from torch import nn

from lowtide.worker.flops import counting_flops


def flops(work):
    with counting_flops() as counter:
        work()
    return counter.get_total_flops()


@pytest.mark.parametrize("frozen", [False, True])
def test_a_transformer_counts_whole_even_when_frozen(frozen):
    tokens, width, hidden = 12, 16, 40
    layer = nn.TransformerEncoderLayer(width, 4, hidden, batch_first=True).requires_grad_(not frozen).eval()
    products = tokens * (4 * width * width + 2 * width * hidden + 2 * tokens * width)
    assert flops(lambda: layer(torch.ones(1, tokens, width))) == 2 * products
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(("kind", "gates"), [(nn.RNN, 1), (nn.GRU, 3), (nn.LSTM, 4)])
def test_recurrent_layers(kind, gates, frozen):
    layer = kind(6, 10).requires_grad_(not frozen).eval()
    assert flops(lambda: layer(torch.ones(7, 1, 6))) == 2 * 7 * gates * 10 * (6 + 10)


@pytest.mark.parametrize("groups", [1, 2, 8])
@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
@pytest.mark.parametrize("first", [False, True])
def test_each_gradient_of_a_convolution_costs_a_forward_pass(kind, groups, first):
    layer, images = kind(8, 16, 3, stride=2, groups=groups), torch.ones(3, 8, 9, 9, requires_grad=not first)
    assert flops(lambda: layer(images).sum().backward()) == (2 if first else 3) * flops(lambda: layer(images))


def test_gradients_of_inputs_and_views_of_parameters_work():
    layer, inputs = nn.Linear(4, 2), nn.Parameter(torch.ones(1, 4))
    with counting_flops():
        [gradient] = torch.autograd.grad(layer(inputs).sum(), inputs)
        with torch.no_grad():
            assert layer(inputs.expand(3, -1)).shape == (3, 2)
    assert torch.allclose(gradient[0], layer.weight.sum(0))


def test_a_forward_pass_with_no_backward_is_let_go():
    class Held:
        def __init__(self, tensor):
            self.tensor = tensor.detach()
            held.add(self)

    held, model = weakref.WeakSet(), nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2))
    with counting_flops(), torch.autograd.graph.saved_tensors_hooks(Held, lambda saved: saved.tensor):
        output = model(torch.ones(3, 4))
        assert held
        del output
        assert not held
