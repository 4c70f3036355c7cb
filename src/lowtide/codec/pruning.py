"""Global magnitude pruning: one threshold across all the lossy tensors."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from lowtide.codec.binary import CodecError
from lowtide.tensors import Array

_SAMPLE = 2**13
_VALUES_IN_CACHE = 2**17
# One place in each stretch. The golden ratio keeps them out of step with any tensor's rows.
_PLACES = (np.arange(_SAMPLE) + np.arange(_SAMPLE) * 0.6180339887498949 % 1) / _SAMPLE


def most_survivors(size: int, sparsity: float) -> int:
    return size - math.floor(size * float(sparsity))


def sample_of(values: Array) -> Array:
    """A few thousand of the values, from the same places every time."""
    return values.take((_PLACES * values.size).astype(np.intp)) if values.size > _SAMPLE else values


def prune(tensors: Mapping[str, Array], sparsity: float) -> Iterator[Array]:
    """The rising flat indices of each tensor's survivors, in turn.

    Zeros never survive. Of the values equal to the threshold only the first few do, so that the count
    never exceeds `most_survivors`: the bound on a payload's size rests on that.
    """
    flat = {name: tensor.reshape(-1) for name, tensor in tensors.items()}
    keep = most_survivors(sum(tensor.size for tensor in flat.values()), sparsity)
    if not (shortlist := _shortlist(flat, keep)):
        return _largest(flat, keep)
    finalists = _largest({name: flat[name].take(among) for name, among in shortlist.items()}, keep)
    return (among.take(chosen) for among, chosen in zip(shortlist.values(), finalists, strict=True))


def _shortlist(tensors: Mapping[str, Array], keep: int) -> dict[str, Array] | None:
    """A few more indices than `keep`, sure to include the survivors, found with no copy of the tensors."""
    size = sum(tensor.size for tensor in tensors.values())
    if size < 4 * max(keep, _SAMPLE):
        return None
    picks = (_PLACES * size).astype(np.intp)
    starts = np.cumsum([0, *(tensor.size for tensor in tensors.values())])
    groups = np.split(picks, picks.searchsorted(starts[1:-1]))
    taken = zip(tensors.items(), groups, starts, strict=False)
    sample = _magnitudes({name: tensor.take(group - start) for (name, tensor), group, start in taken})
    expected = _SAMPLE * keep / size
    rank = -math.ceil(expected + 4 * expected**0.5 + 4)
    sample.partition(rank)
    shortlist = {name: _above(tensor, sample[rank]) for name, tensor in tensors.items()}
    # Above a floor of zero lies every value that could survive, however few they are.
    return shortlist if not sample[rank] or sum(map(len, shortlist.values())) >= keep else None


def _above(values: Array, floor: np.floating) -> Array:
    """NaN counts as above, so that it is met and refused later."""
    found = [np.empty(0, np.intp)]
    for start in range(0, values.size, _VALUES_IN_CACHE):
        part = values[start : start + _VALUES_IN_CACHE]
        # NumPy searches a mask twice as fast when over a tenth of it is set, so a tail is set too.
        tail = part.size // 8
        mask = np.ones(part.size + tail, bool)
        np.logical_not(np.abs(part, dtype=floor.dtype) <= floor, out=mask[: part.size])
        indices = np.flatnonzero(mask)
        found.append(indices[: indices.size - tail] + start)
    return np.concatenate(found)


def _largest(tensors: Mapping[str, Array], keep: int) -> Iterator[Array]:
    threshold, ties_left = _threshold(_magnitudes(tensors), keep)
    for tensor in tensors.values():
        magnitudes = np.abs(tensor, dtype=threshold.dtype)
        mask = magnitudes > threshold
        if ties_left:
            ties = np.flatnonzero(magnitudes == threshold)[:ties_left]
            mask[ties] = True
            ties_left -= ties.size
        del magnitudes  # Else it stays in memory while the caller clusters the survivors.
        yield np.flatnonzero(mask)


def _magnitudes(tensors: Mapping[str, Array]) -> Array:
    """All the magnitudes in one array, of a type that holds each exactly."""
    wide = any(tensor.itemsize == 8 for tensor in tensors.values())
    pool = np.empty(sum(tensor.size for tensor in tensors.values()), np.float64 if wide else np.float32)
    start = 0
    for name, tensor in tensors.items():
        part = np.abs(tensor, out=pool[start : start + tensor.size], dtype=pool.dtype)
        if not math.isfinite(part.max(initial=0)):
            raise CodecError(f"Tensor {name!r} holds NaN or Inf, which only an exact tensor may.")
        start += tensor.size
    return pool


def _threshold(pool: Array, keep: int) -> tuple[np.floating, int]:
    """The threshold, and how many values equal to it survive. Reorders `pool`."""
    if np.count_nonzero(pool > 0) <= keep:
        return pool.dtype.type(0), 0
    pool.partition(-keep)
    threshold = pool[-keep]
    return threshold, int(np.count_nonzero(pool[-keep:] == threshold))
