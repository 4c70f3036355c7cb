"""The round logic. It does no I/O and reads no clock: events go in, decisions come out."""

from lowtide.engine.books import Commit, Saved
from lowtide.engine.checks import Refused
from lowtide.engine.engine import Engine
from lowtide.engine.state import RoundRecord, Score, Standing, State
from lowtide.engine.waiting import Room, Wait

__all__ = [
    "Commit",
    "Engine",
    "Refused",
    "Room",
    "RoundRecord",
    "Saved",
    "Score",
    "Standing",
    "State",
    "Wait",
]
