"""Why a run is not going on, and when a cap that it shares with other runs is such a reason."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from lowtide.carbon import Grid
from lowtide.engine.books import Books
from lowtide.errors import LowtideError
from lowtide.messages import Client, JobKind

INTERVAL = "the interval between rounds"


@dataclass(frozen=True)
class Wait:
    reason: str  # completes "Waiting for ..."
    until_s: float | None = None
    grid_time: bool = True  # or else `until_s` is by the driver's own clock

    @property
    def by_plan(self) -> bool:
        return self.until_s is not None or self == PAUSED

    def for_ever(self) -> LowtideError:
        """In a made-up fleet, where nothing changes unless the run does."""
        return LowtideError(
            f"This run would wait for ever for {self.reason}. Change the run file so that it need not."
        )


PAUSED = Wait("the operator to resume it")


@dataclass(frozen=True, kw_only=True)
class Room:
    """What is left of a cap until it renews."""

    left_g: float
    cap_g: float
    wait: Wait


def within(books: Books, room: Room, clients: Sequence[Client], grid: Grid) -> list[Client]:
    """The clients for the next step, or none if it should wait for the cap to renew.

    A step waits rather than be cut short, unless the cap is so small that waiting would not help.
    """
    kind, pricing = cast(JobKind, books.state.phase), books.pricing
    owed = [client for client in clients if kind != "evaluate" or pricing.is_owed_evaluation(client)]
    costs_g = [books.reservation_g(client, kind, grid) for client in owed]
    jobs = {"snapshot": 1, "train": books.settings.run.clients_per_round}.get(kind, len(clients))
    if min(sum(heapq.nlargest(jobs, costs_g)), books.ledger.available_g()) <= room.left_g:
        return list(clients)
    if room.left_g < room.cap_g / 2:
        return []
    return [client for client, cost_g in zip(owed, costs_g, strict=True) if cost_g <= room.left_g]
