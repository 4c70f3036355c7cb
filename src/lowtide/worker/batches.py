"""A site's data as batches on the training device."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sized
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, TensorDataset, default_collate

from lowtide import holdout
from lowtide.errors import LowtideError, blame
from lowtide.site import Site
from lowtide.task import Task
from lowtide.tensors import Array
from lowtide.worker.identities import identities

Batch = tuple[Any, int]  # and the number of samples in it


def _moved(batch: Any, device: torch.device) -> Any:
    if hasattr(batch, "to"):
        return batch.to(device)
    if isinstance(batch, Mapping):
        moved = copy(batch) if isinstance(batch, MutableMapping) else {}
        moved.update({key: _moved(value, device) for key, value in batch.items()})
        return moved
    if isinstance(batch, tuple | list):
        return getattr(batch, "_make", type(batch))(_moved(value, device) for value in batch)
    return batch


@dataclass(frozen=True)
class Rows:
    """Some rows of a data set."""

    dataset: Any
    rows: Array
    collate: Callable[[list[Any]], Any] | None

    def __len__(self) -> int:
        return len(self.rows)

    def batches(self, size: int, device: torch.device, order: Array | None = None) -> Iterator[Batch]:
        """Batches of nearly equal size, since a last batch of one would break BatchNorm."""
        rows = self.rows if order is None else self.rows[order]
        for batch in np.array_split(rows, -(-len(rows) // size)) if len(rows) else ():
            yield _moved(self._fetch(batch), device), len(batch)

    def _fetch(self, rows: Array) -> Any:
        # One indexing of whole tensors is many times faster than collating their rows.
        if self.collate is None and type(self.dataset) is TensorDataset:
            return self.dataset[torch.from_numpy(rows)]
        fetch_many = getattr(self.dataset, "__getitems__", None)
        samples = fetch_many(rows.tolist()) if fetch_many else [self.dataset[row] for row in rows.tolist()]
        return (self.collate or default_collate)(samples)


def _all_rows(dataset: Any, task: Task, site: Site) -> Rows:
    indexed = isinstance(dataset, Sized) and hasattr(dataset, "__getitem__")
    if not indexed or isinstance(dataset, IterableDataset | torch.Tensor | np.ndarray | tuple):
        raise LowtideError(
            f"The task's data function gave {site.name} a {type(dataset).__name__}. It must give a "
            f"map-style {Dataset.__name__}, such as TensorDataset(x, y), or a pair: training and held-out."
        )
    return Rows(dataset, np.arange(len(dataset)), task.collate)


def load_site(task: Task, site: Site) -> tuple[Rows, Rows]:
    """Training and held-out rows. A task that holds nothing out has about a tenth held out for it."""
    with blame("The task's data function"):
        data = task.data(site)
        # `random_split` gives its data sets in a list, and a list of samples is a data set too.
        several = isinstance(data, tuple) or (
            isinstance(data, list) and data and isinstance(data[0], Dataset)
        )
        parts = [_all_rows(part, task, site) for part in (data if several else [data])]
    if len(parts) not in (1, 2):
        raise LowtideError(
            f"The task's data function gave {len(parts)} data sets, not one or two. "
            "Return the training set, or that and the held-out one."
        )
    if not len(parts[0]):
        raise LowtideError(
            f"The task's data function gave {site.name} no training samples. Check where it reads them from."
        )
    if site.corruption and not site.took_share:
        raise LowtideError("fleet.corrupt has no effect unless the task's data function calls site.share().")
    if len(parts) == 2:
        return parts[0], parts[1]
    with blame("Reading its samples, the task"):
        train, heldout = holdout.split(identities(data))
    return Rows(data, train, task.collate), Rows(data, heldout, task.collate)
