"""Keeps any one client from dominating a round, by holding it to what is usual among its peers.

What is usual is a median with one vote for each client, so a minority cannot move it.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low

from lowtide.engine.books import Books
from lowtide.engine.state import Stride
from lowtide.ledger import Entry

# A small round borrows votes from the latest other clients, up to this many in all.
VOTES = 9
# Of two clients that disagree, either may be the honest one. So an update is then clipped, but not refused.
LEAST_JURY = 3
REFUSED_BEYOND = 10  # times the bound
# Honest sites' statistics differ far more than their steps do.
BUFFER_LATITUDE = 3
BUFFERS_REFUSED_BEYOND = 1000
MOST_CLAIM = 10  # times the usual loss or gradient norm


@dataclass(frozen=True)
class Clip:
    """The factors on an update's delta and on its buffers' changes."""

    delta: float = 1.0
    buffers: float = 1.0


def most_samples(books: Books) -> float:
    """The most that any client's data counts for."""
    cap = books.settings.aggregation.weight_cap
    return math.inf if cap is None else cap * median_low(client.samples for client in books.clients.values())


def most_claimed(books: Books, claims: Iterable[float]) -> float:
    votes = [claim for claim in claims if claim]
    guarded = books.settings.aggregation.clip is not None and len(votes) >= LEAST_JURY
    return MOST_CLAIM * median_low(votes) if guarded else math.inf


def _excess(size: float, work: float, votes: Sequence[tuple[float, float]]) -> float:
    """How many times the usual size this is. More work than usual earns a larger one."""
    if not size:
        return 0.0
    sizes, works = zip(*(vote for vote in votes if vote[0]), strict=True)
    return float(size / (median_low(sizes) * max(1.0, work / median_low(works))))


def clip(books: Books, entries: Sequence[Entry], works: Mapping[str, float]) -> dict[str, Clip]:
    """The clients whose updates may be used, and how much of each. The other updates are refused."""
    bound, state = books.settings.aggregation.clip, books.state
    if bound is None:
        return {entry.job.client: Clip() for entry in entries}
    fresh = {
        job.client: Stride(
            norm=entry.norm / job.rate_scale, buffers=entry.buffer_norm, work=works[job.client]
        )
        for entry in entries
        for job in [entry.job]
    }
    earlier = [(name, stride) for name, stride in state.strides.items() if name not in fresh]
    jury = [*earlier, *fresh.items()][-max(VOTES, len(fresh)) :]
    state.strides = dict(jury[-VOTES:])
    norms, buffers = [(s.norm, s.work) for _, s in jury], [(s.buffers, s.work) for _, s in jury]
    judged = sum(bool(norm) for norm, _ in norms) >= LEAST_JURY
    clips = {}
    for entry in entries:
        own = fresh[entry.job.client]
        delta = _excess(own.norm, own.work, norms)
        moved = _excess(own.buffers, own.work, buffers) / BUFFER_LATITUDE
        if judged and delta > REFUSED_BEYOND * bound:
            books.set_aside(entry, "refused", f"its update is {delta:.3g} times the usual size")
        elif judged and moved > BUFFERS_REFUSED_BEYOND * bound:
            books.set_aside(entry, "refused", "its buffers moved thousands of times as far as is usual")
        else:
            clips[entry.job.client] = Clip(bound / max(delta, bound), bound / max(moved, bound))
    return clips
