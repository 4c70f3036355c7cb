"""Predicts a building's heat demand from the weather and its use. Each site reads its own CSV."""

import csv
import math
from collections.abc import Iterator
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


def scaled_rows(path: Path) -> Iterator[list[float]]:
    """Commas, semicolons or tabs part the cells. Empty rows, and any above the header, are skipped."""
    lines = path.read_text(encoding="utf-8-sig").lower().splitlines()
    for delimiter in ",;\t":
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        stripped = ([cell.strip() for cell in cells] for cells in rows)
        if names := next((cells for cells in stripped if SCALES.keys() <= {*cells}), None):
            break
    else:
        raise ValueError(f"{path} needs a header with {', '.join(SCALES)}")
    point = "," if delimiter == ";" else "."
    for cells in filter(lambda cells: "".join(cells).strip(), rows):
        try:
            row = dict(zip(names, cells, strict=True))
            values = [float(row[name].replace(point, ".")) / SCALES[name] for name in SCALES]
        except ValueError:
            values = [math.nan]
        if not all(map(math.isfinite, values)):
            raise ValueError(f"{path}, line {rows.line_num}: it needs one number in each column")
        yield values


def readings(site: Site) -> TensorDataset:
    table = torch.tensor([*scaled_rows(Path("sites", f"{site.name}.csv"))]).reshape(-1, len(SCALES))
    return TensorDataset(table[:, :-1], table[:, -1:])


def task(hidden: int = 32) -> Task:
    return Task(
        model=lambda: nn.Sequential(nn.Linear(3, hidden), nn.ReLU(), nn.Linear(hidden, 1)),
        data=readings,
        loss=nn.MSELoss(),
        optimizer=lambda parameters: torch.optim.Adam(parameters, lr=0.01),
        metrics=[ERROR_KW],
    )
