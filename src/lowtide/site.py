"""A site: the place whose data a client trains on. In a made-up fleet it takes a share of one data set."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from lowtide import seeds
from lowtide.corruption import corrupt
from lowtide.errors import LowtideError
from lowtide.partition import dirichlet_shares, group_shares
from lowtide.settings import Corruption
from lowtide.tensors import Array

Samples = tuple[Array, Array]


@dataclass(kw_only=True)
class Site:
    """Site number `index` of `count`. A real site is alone: number 0 of 1."""

    name: str
    index: int = 0
    count: int = 1
    seed: int = 0
    alpha: float = 1.0
    corruption: Corruption | None = None
    made_up: bool = False
    took_share: bool = field(default=False, init=False)

    def share(
        self,
        train: tuple[ArrayLike, ArrayLike],
        heldout: tuple[ArrayLike, ArrayLike],
        *,
        groups: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> tuple[Samples, Samples]:
        """This site's part of pooled (inputs, class numbers) pairs. A lone site gets everything.

        Both parts have the same skew of classes. With `groups`, such as the writer of each training and
        each held-out sample, a site gets whole groups instead. Only the training part is ever corrupted.
        """
        self.took_share = True
        (x, y), (heldout_x, heldout_y) = ((np.asarray(x), np.asarray(y)) for x, y in (train, heldout))
        classes = np.unique(y)
        if self.count > 1:
            rows, heldout_rows = self._rows(y, heldout_y, groups)
            x, y, heldout_x, heldout_y = x[rows], y[rows], heldout_x[heldout_rows], heldout_y[heldout_rows]
        if self.corruption:
            x, y = corrupt(
                x, y, classes, self.corruption, seeds.generator(self.seed, "corruption", self.index)
            )
        return (x, y), (heldout_x, heldout_y)

    def _rows(
        self, y: Array, heldout_y: Array, groups: tuple[ArrayLike, ArrayLike] | None
    ) -> tuple[Array, Array]:
        if groups is None:
            return dirichlet_shares(y, heldout_y, self.count, self.alpha, self.seed)[self.index]
        train, heldout = map(np.asarray, groups)
        if (train.shape, heldout.shape) != ((len(y),), (len(heldout_y),)):
            raise LowtideError(
                f"site.share needs one group for each of {len(y)} training and {len(heldout_y)} held-out "
                f"samples, not shapes {list(train.shape)} and {list(heldout.shape)}."
            )
        return group_shares(train, heldout, self.count, self.seed)[self.index]
