"""Times, durations, masses and sizes, as people write and read them."""

import re
from datetime import datetime, timezone

HOUR_S = 3600.0
WEEK_S = 168 * HOUR_S
JOULES_PER_KWH = 3.6e6

_SECONDS = {
    **dict.fromkeys(["s", "sec", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hour", "hours"], HOUR_S),
    **dict.fromkeys(["d", "day", "days"], 24 * HOUR_S),
}
_GRAMS = {"mg": 1e-3, "g": 1.0, "kg": 1e3, "t": 1e6}
_BYTES = {"B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}
_BINARY_BYTES = {"kib": 2.0**10, "mib": 2.0**20, "gib": 2.0**30, "tib": 2.0**40}
_MBIT_S = {
    prefix + spelling: factor
    for prefix, factor in (("k", 1e-3), ("m", 1.0), ("g", 1e3))
    for spelling in ("bit", "bit/s", "bps")
}


def _quantity(text: str, units: dict[str, float], example: str) -> float:
    match = re.fullmatch(r"\s*(\d+\.?\d*(?:e[-+]?\d{1,2})?|\.\d+)\s*([a-z%/]+)\s*", text.lower())
    if not match or match[2] not in units:
        raise ValueError(f"{text!r} is not {example}")
    return float(match[1]) * units[match[2]]


def parse_duration(text: str) -> float:
    """Seconds in a text such as "90s" or "1.5h". Zero needs no unit."""
    if text.strip() == "0":
        return 0.0
    return _quantity(text, _SECONDS, 'a duration such as "30s", "15m", "1h" or "2d"')


def parse_grams(text: str) -> float:
    return _quantity(text, _GRAMS, 'a mass such as "150 g" or "2.5 kg", a share such as "20%", or "none"')


def parse_cap(text: str) -> tuple[float, str]:
    """Grams, and the calendar period that they are for."""
    example = 'a cap such as "50 kg/month", by day, week, month or year'
    match = re.fullmatch(r"([^/]+?)(?:/| per | a )\s*(day|week|month|year)\s*", text.lower()[:100])
    if not match:
        raise ValueError(f"{text!r} is not {example}")
    return _quantity(match[1], _GRAMS, example), match[2]


def parse_share(text: str) -> float:
    return _quantity(text, {"%": 0.01}, 'a share such as "20%" or "12.5%"')


def parse_bytes(text: str) -> int:
    units = {unit.lower(): factor for unit, factor in _BYTES.items()} | _BINARY_BYTES
    return int(_quantity(text, units, 'a size such as "500 MB" or "2 GiB"'))


def parse_mbit_s(text: str) -> float:
    # "MBps" is bytes, and would otherwise be read in lower case as bits.
    return _quantity(
        text, {} if "Bps" in text else _MBIT_S, 'a rate in bits, such as "2mbit" or "500 kbit/s"'
    )


def parse_time(text: str) -> float:
    """Seconds since the epoch for an ISO 8601 time. With no offset it is UTC, whatever the host's zone."""
    from dateutil.parser import isoparse

    try:
        moment = isoparse(text.strip().upper())
    except (ValueError, OverflowError):
        raise ValueError(f'{text!r} is not a time such as "2021-04-01T00:00Z"') from None
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def format_time(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def calendar_span_s(time_s: float, period: str) -> tuple[float, float]:
    """The start and the end of the UTC day, week, month or year that holds `time_s`."""
    from dateutil.relativedelta import relativedelta

    day = datetime.fromtimestamp(time_s, timezone.utc).replace(hour=0, minute=0, second=0, microsecond=0)
    start, length = {
        "day": (day, relativedelta(days=1)),
        "week": (day - relativedelta(days=day.weekday()), relativedelta(weeks=1)),
        "month": (day.replace(day=1), relativedelta(months=1)),
        "year": (day.replace(month=1, day=1), relativedelta(years=1)),
    }[period]
    return start.timestamp(), (start + length).timestamp()


def _scaled(value: float, units: dict[str, float]) -> str:
    smallest = next(iter(units))
    unit = max((u for u in units if units[u] <= value), key=units.__getitem__, default=smallest)
    number = value / units[unit]
    return f"{number:.0f} {unit}" if number >= 100 else f"{number:.3g} {unit}"


def format_grams(grams: float) -> str:
    return _scaled(grams, _GRAMS) if grams else "0 g"


def format_bytes(size: float) -> str:
    return _scaled(size, _BYTES)


def format_duration(time_s: float) -> str:
    return _scaled(time_s, {"s": 1, "min": 60, "h": HOUR_S, "days": 24 * HOUR_S})


def format_joules(energy_j: float) -> str:
    return _scaled(energy_j, {"J": 1, "Wh": HOUR_S, "kWh": JOULES_PER_KWH})


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
