"""What a column's heading says: that it holds times, or intensities, and of which kind."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from lowtide.carbon.grid import Scope, Signal

GRAMS_PER_POUND = 453.59237
UNITS = "g/kWh, kg/MWh, lb/MWh, kg/kWh, t/MWh or lb/kWh"

_GRAMS = {"g": 1.0, "kg": 1e3, "t": 1e6, "lb": GRAMS_PER_POUND}
_MASSES = {"gram": "g", "tonne": "t", "pound": "lb"}
_KWH = {"kwh": 1.0, "mwh": 1e3}
_UNIT = re.compile(
    r"(?<![^\W_])(k?g|t|lb|gram|tonne|pound)s?"
    r"[\W_]*(?:of )?(?:co2[\W_]*(?:eq?)?)?[\W_]*(?:per)?[\W_]*([km]wh)",
    re.IGNORECASE,
)
_INTENSITY = re.compile(r"intensit|\b[am]oer\b|emissions? (factor|rate)|^(value|actual|forecast)$")
_OTHER_GAS = re.compile(r"\b(ch4|n2o|nox|so2)\b")
_ABOUT_INTENSITY = re.compile(
    r"(?<![^\W_])((carbon|co2(eq?)?)?intensity|carbon|co2(eq?)?|emissions?|factor|rate|actual|forecast|direct"
    r"|life|cycle|lifecycle|lca|average|avg|marginal|[am]oer|value|consumed|generated|for|electricity"
    r"|adjusted)(?![^\W_])",
    re.IGNORECASE,
)
_OTHER_QUANTITY = re.compile(
    r"demand|\bload|generation|price|cost|percent|share|temperature|emission|\b(per|[kmg]wh?|co2e?|eur|usd)\b"
)
_LOCAL = re.compile(
    r"(utc|gmt) ?[-+−] ?0?[1-9]|\b([ecmp][sd]t|ces?t|bst)\b|(america|europe|asia|australia)/\w"
    r"|(local|pacific|mountain|central|eastern|european|standard|daylight|summer|prevailing) time",
    re.IGNORECASE,
)
_ZONE = re.compile(r"[A-Z]{2}(-[A-Z0-9]+)*")
_WORDS_TOO = {"BA", "ID", "TZ"}
_TIME = {"time", "timestamp", "date", "datetime"}
_ABOUT_TIME = _TIME | {
    "utc",
    "gmt",
    "stamp",
    "point",
    "of",
    "at",
    "hour",
    "interval",
    "period",
    "unix",
    "iso",
}
_STARTS, _ENDS = {"start", "starting", "beginning", "from"}, {"end", "ends", "ended", "ending"}


def _words(heading: str) -> list[str]:
    text = unicodedata.normalize("NFKC", heading).replace("/", " per ").replace("%", " percent ")
    return re.findall(r"[^\W_]+", text.casefold())


def grams_per_unit(text: str) -> float | None:
    """The gCO2/kWh in one of the unit that `text` names."""
    if not (match := _UNIT.search(unicodedata.normalize("NFKC", text))):
        return None
    mass = match[1].lower()
    return _GRAMS[_MASSES.get(mass, mass)] / _KWH[match[2].lower()]


def says_local(title: str) -> bool:
    return bool(_LOCAL.search(title))


def is_curtailment(heading: str) -> bool:
    return bool(re.search(r"\bcurtail", words := " ".join(_words(heading)))) and not re.match("non? ", words)


def is_other_quantity(heading: str) -> bool:
    return bool(_OTHER_QUANTITY.search(" ".join(_words(heading))))


@dataclass(frozen=True)
class TimeHeading:
    place: int
    utc: bool
    local: bool  # it says something else of its times, such as their zone
    ending: bool  # a row's time is when its value stops holding
    hourly: bool

    @property
    def rank(self) -> tuple[bool, ...]:
        return self.local, not self.utc, self.ending


def time_headings(cells: Sequence[str]) -> list[TimeHeading]:
    """The best first."""
    found = []
    for place, cell in enumerate(cells):
        words = set(_words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell[:200])))
        others = words - _ABOUT_TIME - _STARTS - _ENDS
        if words and (words & _TIME or not others) and not intensity_heading(place, cell[:200]):
            utc = bool(words & {"utc", "gmt"}) and others <= {"0", "00"}
            found.append(
                TimeHeading(place, utc, bool(others) and not utc, bool(words & _ENDS), "hour" in words)
            )
    # Beside another heading of times, AT is Austria.
    found = [heading for heading in found if cells[heading.place].strip() != "AT"] or found
    return sorted(found, key=lambda heading: heading.rank)


def country_places(cells: Sequence[str]) -> set[int]:
    """BA, ID and TZ are countries if they follow the times, in a table with a column for each zone's code."""
    first = max(heading.place for heading in time_headings(cells)) + 1
    codes = {at: code for at in range(first, len(cells)) if _ZONE.fullmatch(code := cells[at].strip())}
    wide = {*codes.values()} - _WORDS_TOO and not any(map(intensity_heading, count(), cells))
    return {at for at, code in codes.items() if wide and code in _WORDS_TOO}


@dataclass(frozen=True)
class ValueHeading:
    place: int
    grams_per_unit: float | None = None
    signal: Signal | None = None
    scope: Scope | None = None
    rest: str = ""  # what else it says, which may be a region
    rank: tuple[bool, ...] = ()


def intensity_heading(place: int, cell: str) -> ValueHeading | None:
    words, unit = " ".join(_words(cell)), grams_per_unit(cell)
    if not (unit or _INTENSITY.search(words)) or _OTHER_GAS.search(words):
        return None

    def says(pattern: str) -> bool:
        return bool(re.search(rf"\b({pattern})\b", words))

    signal: Signal | None = (
        "marginal" if says("marginal|moer") else "average" if says("average|aoer") else None
    )
    scope: Scope | None = "life-cycle" if says("life ?cycle|lca") else "direct" if says("direct") else None
    rest = _ABOUT_INTENSITY.sub("", _UNIT.sub("", unicodedata.normalize("NFKC", cell))).strip(" _-.,:()[]")
    worse = (
        says("forecast"),
        scope == "life-cycle",
        signal == "marginal",
        *map(says, ("adjusted", "generated")),
    )
    return ValueHeading(place, unit, signal, scope, rest, (*worse, says("co2e"), bool(rest)))
