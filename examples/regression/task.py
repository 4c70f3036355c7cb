"""Predicts a building's heat demand from the weather and its use. Each site reads its own CSV."""

import csv
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import TensorDataset

from lowtide import Metric, Site, Task

# Each column's usual size. Sites must scale alike, so these do not come from one site's data.
SCALES = {"outdoor_c": 10, "wind_m_s": 5, "occupancy": 1, "demand_kw": 10}
ERROR_KW = Metric(
    "error_kw", lambda output, target: SCALES["demand_kw"] * (output - target).abs(), higher_is_better=False
)


def readings(site: Site) -> TensorDataset:
    with Path("sites", f"{site.name}.csv").open(newline="", encoding="utf-8-sig") as file:
        table = torch.tensor(
            [[float(row[name]) / SCALES[name] for name in SCALES] for row in csv.DictReader(file)]
        )
    return TensorDataset(table[:, :-1], table[:, -1:])


def task(hidden: int = 32) -> Task:
    return Task(
        model=lambda: nn.Sequential(nn.Linear(3, hidden), nn.ReLU(), nn.Linear(hidden, 1)),
        data=readings,
        loss=nn.MSELoss(),
        optimizer=lambda parameters: torch.optim.Adam(parameters, lr=0.01),
        metrics=[ERROR_KW],
    )
