"""What the feed keeps in Redis. The feed writes it and the Redis source reads it, both through here."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from lowtide.carbon.grid import Provenance
from lowtide.errors import LowtideError
from lowtide.units import WEEK_S

LAYOUT = 1
LEASE_KEY = "lowtide:carbon:lease"  # expires unless a feed renews it, so no clocks are ever compared
STATE_KEY = "lowtide:carbon:state"  # outlives the feed, so that the next one can go on from it
STREAM_PREFIX = "lowtide:carbon:region:"
# A week for the week's figures, and another so that a reader may ask about a time behind the clock.
KEPT_S = 2 * WEEK_S

Entry = tuple[str, Mapping[str, str]]


class _Versioned(BaseModel, frozen=True):
    """All that every layout must keep, so that one version can name another."""

    layout: int = LAYOUT


class FeedState(_Versioned, frozen=True):
    time_s: float
    regions: list[str]
    provenance: Provenance
    generation: str  # changes when the streams start afresh, which voids what readers have kept
    source: str = ""
    digest: str  # of the trace, or of what a provider is asked for
    start_s: float
    forecasts: dict[str, list[tuple[float, float, float]]] = {}  # a provider's: start, end and intensity


def parse_state(text: str, redis_name: str) -> FeedState:
    try:
        if (layout := _Versioned.model_validate_json(text).layout) == LAYOUT:
            return FeedState.model_validate_json(text)
    except ValidationError:
        raise LowtideError(f"{STATE_KEY} at {redis_name} was not written by a feed. Delete it.") from None
    raise LowtideError(
        f"The feed at {redis_name} writes layout {layout}, and this Lowtide reads layout {LAYOUT}. "
        "Run the same version on both sides."
    )


def stream_key(region: str) -> str:
    return STREAM_PREFIX + region


def entry_id(start_s: float, sequence: int = 0) -> str:
    """An entry is named after its grid time, so a value can enter a stream only once."""
    return f"{round(start_s * 1000)}-{sequence}"


def encode_entry(start_s: float, end_s: float, gco2_per_kwh: float) -> tuple[str, dict[Any, Any]]:
    return entry_id(start_s), {"gco2_per_kwh": gco2_per_kwh, "until_s": end_s}


def decode_entry(entry: Entry) -> tuple[float, float, float]:
    """The start, end and intensity of an entry."""
    name, fields = entry
    return int(name.partition("-")[0]) / 1000, float(fields["until_s"]), float(fields["gco2_per_kwh"])
