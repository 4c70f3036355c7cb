"""Keeps any one client from dominating a round, by holding it to what is usual among its peers.

What is usual is a median with one vote for each client, so a minority cannot move it.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median_low

from lowtide.engine.books import Books
from lowtide.engine.state import Stride
from lowtide.ledger import Entry
from lowtide.tensors import is_floating
from lowtide.weights.packing import Packing

# A small round borrows votes from the latest other clients, up to this many in all.
VOTES = 9
# Of two clients that disagree, either may be the honest one. So an update is then clipped, but not refused.
LEAST_JURY = 3
REFUSED_BEYOND = 10  # times the bound
# Honest sites' statistics differ far more than their steps do.
BUFFER_LATITUDE = 3
MOST_CLAIM = 10  # times the usual loss or gradient norm


@dataclass(frozen=True)
class Clip:
    """The factors on an update's delta and on the changes of any of its buffers that are clipped."""

    delta: float = 1.0
    buffers: Mapping[str, float] = field(default_factory=dict)


def most_samples(books: Books) -> float:
    """The most that any client's data counts for."""
    cap = books.settings.aggregation.weight_cap
    return math.inf if cap is None else cap * median_low(client.samples for client in books.clients.values())


def most_claimed(books: Books, claims: Iterable[float]) -> float:
    usual = _Usual((claim, 1.0) for claim in claims)
    guarded = books.settings.aggregation.clip is not None and usual.votes >= LEAST_JURY
    return MOST_CLAIM * usual.size if guarded else math.inf


class _Usual:
    """Of the votes that are not zero."""

    def __init__(self, votes: Iterable[tuple[float, float]]) -> None:
        cast = [vote for vote in votes if vote[0]]
        self.votes = len(cast)
        self.size, self._work = map(median_low, zip(*cast or [(1.0, 1.0)], strict=True))

    def excess(self, size: float, work: float) -> float:
        """How many times the usual size this is. More work than usual earns a larger one."""
        return float(size / (self.size * max(1.0, work / self._work)))


def _buffer_factors(
    packing: Packing, jury: Sequence[Stride], fresh: Sequence[Stride], bound: float
) -> list[dict[str, float]]:
    """A buffer that most clients leave alone stays as it is. A counter or flag moves whole or not at all."""
    factors: list[dict[str, float]] = [{} for _ in fresh]
    for index, name in enumerate(packing.buffers):
        usual = _Usual((stride.buffers[index], stride.work) for stride in jury)
        still = len(jury) >= LEAST_JURY and 2 * usual.votes < len(jury)
        for stride, own in zip(fresh, factors, strict=True):
            excess = usual.excess(stride.buffers[index], stride.work)
            if excess and still:
                own[name] = 0.0
            elif excess > bound:
                own[name] = bound / excess if is_floating(packing.specs[name].dtype) else 0.0
    return factors


def clip(books: Books, entries: Sequence[Entry], works: Mapping[str, float]) -> dict[str, Clip]:
    """The clients whose updates may be used, and how much of each. The other updates are refused."""
    bound, state = books.settings.aggregation.clip, books.state
    if bound is None:
        return {entry.job.client: Clip() for entry in entries}
    fresh = {
        job.client: Stride(
            norm=entry.norm / job.rate_scale, buffers=entry.buffer_norms, work=works[job.client]
        )
        for entry in entries
        for job in [entry.job]
    }
    earlier = [(name, stride) for name, stride in state.strides.items() if name not in fresh]
    jury = dict([*earlier, *fresh.items()][-max(VOTES, len(fresh)) :])
    state.strides = dict([*jury.items()][-VOTES:])
    usual = _Usual((stride.norm, stride.work) for stride in jury.values())
    buffers = _buffer_factors(
        books.layout.packing, [*jury.values()], [*fresh.values()], BUFFER_LATITUDE * bound
    )
    clips = {}
    for entry, own, factors in zip(entries, fresh.values(), buffers, strict=True):
        excess = usual.excess(own.norm, own.work)
        if excess > REFUSED_BEYOND * bound and usual.votes >= LEAST_JURY:
            books.set_aside(entry, "refused", f"its update is {excess:.3g} times the usual size")
        else:
            clips[entry.job.client] = Clip(bound / max(excess, bound), factors)
    return clips
