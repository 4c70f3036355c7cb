"""A column of timestamps, however they are spelled. The host's time zone plays no part.

Lenient date parsers guess: they fill missing fields from today, read zone names by the host's own, and
choose between day and month row by row. Here the whole column must settle the order, or it is refused.
"""

import math
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timezone, tzinfo
from functools import lru_cache, partial

import numpy as np

from lowtide.carbon.formats.table import Column
from lowtide.carbon.grid import Floats
from lowtide.units import HOUR_S, parse_time

# A text gives one time, or one for each order of day, month and year that makes it a date.
_Meanings = float | dict[str, float]

_FIX = "Write it like 2021-04-01T13:00Z."
_YEARS_S = (parse_time("1971-01-01"), parse_time("2200-01-01"))
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d.*)?|\d{8}(T\d\d.*)?")
# A leading 1 covers 2001 to 2033, and keeps out 2021040113, which is a date and an hour.
_EPOCH = re.compile(r"(1\d{9})(?:\d{3}|\.\d+)?")
_DATE_AND_CLOCK = re.compile(
    r"(?P<date>[^:]{6,40}?)"
    r"(?:(?:T|,? )(?P<hour>\d\d?)"
    r"(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?|(?= ?[AP]\.?M))"
    r" ?(?:(?P<half>[AP])\.?M\.?)? ?(?:Z|UTC|GMT)?"
    r" ?(?:(?P<sign>[-+])(?P<zone_hour>[01]?\d)(?::?(?P<zone_minute>[0-5]\d))?)?)?"
)
_EIA_SPELLING = re.compile(r"\d\d?/\d\d?/\d{4} \d\d?(:00:00 [AP]M| [ap]\.m\. [A-Z]{3})", re.IGNORECASE)
_ZONED = re.compile(r"(Z|UTC|GMT)$|(T\d\d|^\d{4}-\d\d-\d\d \d\d|:\d\d|[AP]\.?M)[^-+]*[-+]\d|^1\d{9}")
# CST is also China's time, so it is believed only in EIA's files.
_OFFSETS = {"EDT": "-4", "EST": "-5", "CDT": "-5", "MDT": "-6", "MST": "-7", "PDT": "-7", "PST": "-8"}
_OFFSETS |= {"CET": "+1", "CEST": "+2"}
_WEEKDAY = re.compile(r"^(MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*")
_PLAIN_DATES = ["%Y %m %d", "%Y %b %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y"]
_ORDERED_DATES = {
    "day first": ["%d %m %Y", "%d %m %y"],
    "month first": ["%m %d %Y", "%m %d %y"],
    "year first": ["%y %m %d"],
}


@dataclass(frozen=True, kw_only=True)
class Clock:
    """How to read a column. A time with no offset is in `zone`, or else UTC unless the column is `local`."""

    zone: tzinfo | None
    local: bool
    is_eia: bool


def parse_timestamps(column: Column, clock: Clock) -> Floats:
    """Whole seconds since the epoch for each row, or NaN where a change of clocks leaves that in doubt."""
    tidy = partial(_tidy, _OFFSETS | {"CST": "-6"} if clock.is_eia else _OFFSETS)
    meanings = column.parse(lambda text: _meanings(tidy(text)))
    orders = _likely_orders(column, meanings, _possible_orders(column, meanings), clock)
    times_s = [_settled(column, code, meaning, orders) for code, meaning in enumerate(meanings)]
    for code, text in enumerate(column.texts) if clock.zone or clock.local else ():
        if not _ZONED.search(tidy(text)):
            if not clock.zone:
                fix = "Add its UTC offset, or name its zone with `lowtide carbon import --timezone`."
                raise column.error(column.first_row(code), f"may be a local time. {fix}")
            times_s[code] = _in_utc(times_s[code], clock.zone)
    return np.array(times_s, dtype=np.float64).round()[column.codes]


def _tidy(offsets: dict[str, str], text: str) -> str:
    return " ".join(offsets.get(word, word) for word in unicodedata.normalize("NFKC", text).upper().split())


def _in_utc(local_s: float, zone: tzinfo) -> float:
    shown = datetime.fromtimestamp(local_s, timezone.utc)
    first_s, second_s = (shown.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return first_s if first_s == second_s else math.nan


def _likely_orders(column: Column, meanings: list[_Meanings], orders: set[str], clock: Clock) -> set[str]:
    """Hours that run on past midnight settle the order. Failing that, so does EIA's very own spelling."""

    def unbroken(order: str) -> bool:
        times_s = [meaning[order] if isinstance(meaning, dict) else meaning for meaning in meanings]
        return bool(np.diff(np.unique(times_s)).max(initial=0) < 24 * HOUR_S)

    if len(orders) > 1:
        orders = {*filter(unbroken, orders)} or orders
    if clock.is_eia and "month first" in orders and all(map(_EIA_SPELLING.fullmatch, column.texts)):
        return {"month first"}
    return orders


def _possible_orders(column: Column, meanings: list[_Meanings]) -> set[str]:
    orders = set(_ORDERED_DATES)
    for code, meaning in enumerate(meanings):
        if isinstance(meaning, dict):
            orders &= meaning.keys()
            if not orders:
                problem = f"has its {next(iter(meaning))}, unlike earlier dates. {_FIX}"
                raise column.error(column.first_row(code), problem)
    return orders


def _settled(column: Column, code: int, meaning: _Meanings, orders: set[str]) -> float:
    time_s, *others = {meaning[order] for order in orders} if isinstance(meaning, dict) else [meaning]
    if others:
        problem = f"could have its {' or its '.join(sorted(orders))}, and no other date settles it. {_FIX}"
        raise column.error(column.first_row(code), problem)
    if not _YEARS_S[0] <= time_s < _YEARS_S[1]:
        raise column.error(column.first_row(code), f"is not in the years 1971 to 2199. {_FIX}")
    return time_s


def _meanings(text: str) -> _Meanings:
    if _ISO.fullmatch(text):
        with suppress(ValueError):
            return parse_time(text)
    if epoch := _EPOCH.fullmatch(text):
        return float(epoch[1])
    if (match := _DATE_AND_CLOCK.fullmatch(text)) and (clock_s := _clock_s(match)) is not None:
        date = " ".join(re.findall(r"\w+", _WEEKDAY.sub("", match["date"])))
        if (day_s := _day_s(date, *_PLAIN_DATES)) is not None:
            return day_s + clock_s
        days_s = {order: _day_s(date, *layouts) for order, layouts in _ORDERED_DATES.items()}
        if meanings := {order: day_s + clock_s for order, day_s in days_s.items() if day_s is not None}:
            return meanings
    raise ValueError(f"is not a time in UTC or with an offset. {_FIX}")


def _clock_s(match: re.Match[str]) -> float | None:
    """Seconds from the date's midnight in UTC, or None for an hour that no clock shows."""
    hour, minute, second, zone_hour, zone_minute = (
        float(match[part] or 0) for part in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    if (hour, minute, second) > (24, 0, 0) or (match["half"] and not 1 <= hour <= 12):
        return None
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "P" else 0)
    offset_s = (zone_hour * HOUR_S + zone_minute * 60) * (-1 if match["sign"] == "-" else 1)
    return hour * HOUR_S + minute * 60 + second - offset_s


@lru_cache(maxsize=4096)
def _day_s(date: str, *layouts: str) -> float | None:
    for layout in layouts:
        with suppress(ValueError):
            return datetime.strptime(date, layout).replace(tzinfo=timezone.utc).timestamp()
    return None
