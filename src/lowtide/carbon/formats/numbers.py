"""Columns of numbers, with decimal points or decimal commas. A blank is a gap."""

import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from lowtide.carbon.formats.table import Column
from lowtide.carbon.grid import MAX_GCO2_PER_KWH, Floats

_GAPS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_GRAMS = re.compile(r" ?g ?(co2(eq?)?)? ?/ ?kwh$")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?)(e[-+]?\d+)?")
_COMMON = re.compile(r"\d{1,5}(\.\d\d?)?")
_SWAP_MARKS = str.maketrans(".,", ",.")
_NO_THOUSANDS = str.maketrans("", "", ", '")
_SENSELESS = math.inf


@dataclass(frozen=True)
class Quantity:
    unit: str
    most: float = MAX_GCO2_PER_KWH
    # Megawatts can be negative, and never come with three decimals.
    is_power: bool = False

    def meanings(self, text: str) -> tuple[float, float]:
        """The value if the decimal mark is a point, and if it is a comma."""
        if common := _COMMON.fullmatch(text):  # a shortcut for speed: the rest gives the same answer
            return (value := float(text)), _SENSELESS if common[1] else value
        text = unicodedata.normalize("NFKC", text).strip().lower().replace("−", "-")
        if (text := _GRAMS.sub("", text) if self is GRAMS else text) in _GAPS:
            return math.nan, math.nan
        point, comma = map(self._value, (text, text.translate(_SWAP_MARKS)))
        if point is None and comma is None:
            raise ValueError(f"is not a number. Write {self.unit} like 412.5, or leave it blank for a gap.")
        point, comma = (n if n is not None and abs(n) <= self.most else _SENSELESS for n in (point, comma))
        if point == comma == _SENSELESS:
            raise ValueError(f"is above {self.most:.0f}. Write {self.unit}, or leave it blank for a gap.")
        if min(point, comma) < 0 and not self.is_power:
            raise ValueError(f"is negative. Write 0 for no {self.unit}, or leave it blank for a gap.")
        return point, comma

    def _value(self, text: str) -> float | None:
        return float(text.translate(_NO_THOUSANDS)) + 0.0 if _NUMBER.fullmatch(text) else None


GRAMS = Quantity("grams per kWh")
INTENSITY = Quantity("an intensity")
MEGAWATTS = Quantity("megawatts", 1e7, is_power=True)
SECONDS = Quantity("seconds", 1e8)


def parse_numbers(columns: Sequence[Column], quantity: Quantity) -> list[Floats]:
    """Each column's values, with NaN in gaps. All of them together settle whether 1.234 is 1234."""
    meanings = cache(quantity.meanings)
    parsed = [np.array(column.parse(meanings)).reshape(-1, 2) for column in columns]
    marks = {mark for both in parsed for mark in (0, 1) if (both[:, 1 - mark] == _SENSELESS).any()}
    return [
        _settled(column, both, marks, quantity)[column.codes]
        for column, both in zip(columns, parsed, strict=True)
    ]


def _settled(column: Column, both: Floats, marks: set[int], quantity: Quantity) -> Floats:
    values: Floats = both.min(1)
    doubtful = np.flatnonzero((values < both.max(1)) & (both.max(1) < _SENSELESS))
    if len(marks) == 1:
        values[doubtful] = both[doubtful, min(marks)]
    elif quantity.is_power and not marks:
        values[doubtful] = both[doubtful, np.abs(both[doubtful]).argmax(1)]
    else:
        for code in doubtful.tolist():
            if marks or column.delimiter != "," or "." not in column.texts[code]:
                low, high = sorted(both[code])
                fix = "Write it with no thousands mark, or with another decimal."
                raise column.error(column.first_row(code), f"could be {low:g} or {high:g}. {fix}")
        values[doubtful] = both[doubtful, 0]
    return values
