"""Buffers bypass the aggregator: they take plain averages."""

from collections.abc import Iterable, Mapping

import numpy as np

from lowtide.tensors import Array, Tensors, is_floating


def merge_buffers(
    current: Mapping[str, Array], changes: Iterable[tuple[float, Mapping[str, float], Tensors]]
) -> Tensors:
    """New values for the buffers that changed, from each client's share, clipping and changed buffers.

    Floating-point buffers take the weighted mean, in which any share that is left over counts for the
    current value. Counters and flags, which a mean would spoil, take the greatest value.
    """
    merged: Tensors = {}
    shares: dict[str, float] = {}
    for whole_share, clips, buffers in changes:
        for name, values in buffers.items():
            if not (share := whole_share * clips.get(name, 1.0)):
                continue
            if is_floating(values.dtype.name):
                merged[name] = merged.get(name, 0.0) + share * values.astype(np.float64)
                shares[name] = shares.get(name, 0.0) + share
            else:
                merged[name] = np.maximum(merged.get(name, values), values)
    for name, share in shares.items():
        if share < 1 - 1e-12:
            merged[name] = merged[name] + (1 - share) * current[name].astype(np.float64)
    return {name: np.asarray(values).astype(current[name].dtype) for name, values in merged.items()}
