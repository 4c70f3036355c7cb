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


def _scrambled(values: Array) -> Array:
    """SplitMix64's finaliser, since checksums of similar samples are not independent."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return values


def split(contents: Iterable[Any]) -> tuple[Array, Array]:
    """The training rows and the held-out rows, given each sample's bytes. Equal samples are told apart."""
    keys = np.fromiter(map(zlib.crc32, contents), np.uint64)
    order = np.argsort(keys, kind="stable")
    repeats = np.empty_like(keys)
    repeats[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    held = _scrambled(keys | (repeats + np.uint64(1)) << np.uint64(32)) < np.uint64(SHARE * 2**64)
    held &= not held.all()
    return np.flatnonzero(~held), np.flatnonzero(held)
