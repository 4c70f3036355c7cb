"""A model, and a function from a site to its data. Put your own in their place."""

import zlib

import torch
from torch import nn
from torch.utils.data import TensorDataset

from lowtide import Site, Task


def model() -> nn.Module:
    return nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 2))


def data(site: Site) -> TensorDataset:
    """Made-up points, inside or outside a circle. A tenth is held out, unless you return two data sets."""
    rng = torch.Generator().manual_seed(zlib.crc32(site.name.encode()))
    points = torch.randn(1000, 2, generator=rng)
    return TensorDataset(points, (points.norm(dim=1) > 1.2).long())


# It also takes a loss, an optimizer, metrics, a forward function or a training step.
task = Task(model=model, data=data)
