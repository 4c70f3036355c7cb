"""What a client must download to hold the current model: the broadcasts that it missed, or a snapshot."""

from collections.abc import Sequence

from lowtide.engine.state import Broadcast

MOST_BROADCASTS = 500


def catch_up_bytes(broadcasts: Sequence[Broadcast]) -> int:
    """Every delta, and the last buffers."""
    return sum(one.delta_bytes for one in broadcasts) + sum(one.buffer_bytes for one in broadcasts[-1:])


def worth_keeping(broadcasts: list[Broadcast], snapshot_bytes: int) -> list[Broadcast]:
    kept = broadcasts[-MOST_BROADCASTS:]
    while kept and catch_up_bytes(kept) >= snapshot_bytes:
        del kept[0]
    return kept


def missed(broadcasts: Sequence[Broadcast], held: str, current: str) -> Sequence[Broadcast] | None:
    """The broadcasts that lead from one digest to the other, or None if it takes a snapshot."""
    if held == current:
        return ()
    for index in reversed(range(len(broadcasts))):
        if broadcasts[index].before == held:
            return broadcasts[index:]
    return None
