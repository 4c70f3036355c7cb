"""Turns `[compression]` into the coding of updates and of broadcasts."""

from functools import cache

from lowtide.messages import Coding
from lowtide.settings import CompressionSection
from lowtide.weights.packing import Packing

# The shares of values that `auto` keeps.
UPDATE_DENSITY = 0.062
BROADCAST_DENSITY = 0.09
# What an update leaves out is owed until its client's next turn. So a client that waits longer than this
# for its turns sends more each time, up to a limit.
USUAL_WAIT_ROUNDS = 3
LONGEST_WAIT_ROUNDS = 15
# Rounds at a high rate move the model most, so they get up to this much more, and the last as much less.
TILT = 0.7
# Fewer survivors would save less than a job's other messages take.
LEAST_SURVIVORS = 2048
TOLERANCE = 0.12


class Codings:
    def __init__(self, section: CompressionSection, packing: Packing, *, whole_updates: bool = False) -> None:
        self._section, self._size, self._whole_updates = section, packing.size, whole_updates
        self.spectral = section.method == "auto" and self._size > LEAST_SURVIVORS // 2
        self._coding = cache(self._choose)
        down = self._coding(BROADCAST_DENSITY)
        self.down = down if section.downlink and down.clusters else None  # or else only snapshots go down

    def up(self, waited_rounds: float, rate_scale: float | None = None) -> Coding:
        """Give the round's `rate_scale` if the rate falls through the run. It then averages a half."""
        if self._whole_updates:
            return self._coding(1.0)
        waited_rounds = min(max(waited_rounds, USUAL_WAIT_ROUNDS), LONGEST_WAIT_ROUNDS)
        emphasis = 1.0 if rate_scale is None else round(1 + TILT * (2 * rate_scale - 1), 1)
        return self._coding(UPDATE_DENSITY * waited_rounds / USUAL_WAIT_ROUNDS, emphasis)

    def _choose(self, density: float, emphasis: float = 1.0) -> Coding:
        if self._section.method == "fixed":
            return Coding(sparsity=self._section.sparsity, clusters=self._section.clusters)
        if not self.spectral:
            return Coding()
        density = min(1.0, emphasis * max(density, LEAST_SURVIVORS / self._size))
        # Four clusters suit survivors of much the same size. The less pruning loses, the less they may.
        tolerance = min(TOLERANCE, TOLERANCE * (BROADCAST_DENSITY / density))
        return Coding(sparsity=1 - density, clusters=16, tolerance=tolerance, grouped=True)
