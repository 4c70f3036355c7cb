"""The trimmed mean (Yin et al. 2018): for each value, the mean of all but the highest and lowest updates."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from lowtide.aggregation import Round
from lowtide.tensors import Array

# Updates are set side by side a stretch at a time, so that memory follows the model and not the round.
LEAST_VALUES_AT_ONCE = 2**23


@dataclass(frozen=True, kw_only=True)
class TrimmedMean:
    """Every client counts alike, whatever data it claims."""

    # Where few updates keep any one value, it would always be among those trimmed.
    needs_whole_updates = True

    trim: Annotated[float, Field(ge=0, lt=0.5)] = 0.2  # the share left out at each end, rounded up

    def aggregate(self, round_: Round) -> Array:
        step, count = round_.zeros(), len(round_.updates)
        trimmed = min(math.ceil(round(self.trim * count, 9)), (count - 1) // 2)
        width = max(step.size, LEAST_VALUES_AT_ONCE) // count
        for start in range(0, step.size, width):
            span = slice(start, start + width)
            values = np.empty((count, step[span].size), step.dtype)
            for row, update in zip(values, round_.updates, strict=True):
                update.read().add_to(whole := round_.zeros(), 1.0)
                row[:] = whole[span]
            values.sort(axis=0)
            step[span] = values[trimmed : count - trimmed].mean(0)
        return step
