"""Holds about a tenth of a data set out, by what each sample is.

So a sample stays on its side as others come, go or change places, and a model that is trained again
is never scored on what it has learnt.
"""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from lowtide.tensors import Array

SHARE = 0.1
_FEW_KINDS = 50
_FEWEST_TO_SPARE_ONE = 5


def _scrambled(values: Array) -> Array:
    """SplitMix64's finaliser, since checksums of similar samples are not independent."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values


def split(contents: Iterable[Any]) -> tuple[Array, Array]:
    """The training rows and the held-out rows, given each sample's bytes."""
    keys = np.fromiter(map(zlib.crc32, contents), np.uint64)
    order, repeats = np.argsort(keys, kind="stable"), np.empty_like(keys)
    repeats[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    # Copies of a sample stay together, unless there are too few kinds of sample to split.
    repeats *= np.count_nonzero(repeats == 0) < _FEW_KINDS
    draws = _scrambled(keys | (repeats + np.uint64(1)) << np.uint64(32))
    least = draws.min() if len(draws) >= _FEWEST_TO_SPARE_ONE else np.uint64(0)
    held = draws <= max(np.uint64(SHARE * 2**64), least)
    held &= not held.all()
    return np.flatnonzero(~held), np.flatnonzero(held)
