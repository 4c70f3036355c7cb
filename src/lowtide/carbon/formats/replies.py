"""The JSON that Electricity Maps and WattTime answer with, saved in a file or fresh from their APIs."""

from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import AliasChoices, AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

from lowtide.carbon import regions
from lowtide.carbon.formats.headings import grams_per_unit
from lowtide.carbon.formats.table import open_text
from lowtide.carbon.grid import MAX_GCO2_PER_KWH, Origin, Provenance, Scope, Signal
from lowtide.carbon.series import Series
from lowtide.carbon.trace import Trace
from lowtide.errors import LowtideError
from lowtide.validation import explain

_Time = Annotated[
    AwareDatetime,
    Field(ge=datetime(1971, 1, 1, tzinfo=timezone.utc), lt=datetime(2200, 1, 1, tzinfo=timezone.utc)),
]
_Region = Annotated[str, Field(pattern=r"^[\w .-]{1,100}$")]
_Reply = TypeVar("_Reply", bound=BaseModel)
_SCOPES: dict[str | None, Scope] = {"direct": "direct", "lifecycle": "life-cycle"}
_SIGNALS: dict[str, Signal] = {"co2_moer": "marginal", "co2_aoer": "average"}


class _MapsPoint(BaseModel):
    value: Annotated[float, Field(ge=0, le=MAX_GCO2_PER_KWH)] | None = Field(alias="carbonIntensity")
    time: _Time = Field(alias="datetime")
    kind: Literal["direct", "lifecycle"] | None = Field(None, alias="emissionFactorType")


class _Maps(BaseModel):
    zone: _Region
    points: list[_MapsPoint] = Field(validation_alias=AliasChoices("history", "data", "forecast"))


class _WattTimePoint(BaseModel):
    value: Annotated[float, Field(ge=-MAX_GCO2_PER_KWH, le=MAX_GCO2_PER_KWH)] | None
    point_time: _Time


class _WattTimeMeta(BaseModel):
    region: _Region
    signal_type: Literal["co2_moer", "co2_aoer"]
    units: str
    data_point_period_seconds: float | None = Field(None, ge=1, le=1e8)


class _WattTime(BaseModel):
    data: list[_WattTimePoint]
    meta: _WattTimeMeta


@dataclass(frozen=True)
class Reply:
    region: str
    series: Series
    signal: Signal
    scope: Scope | None  # if it says

    def provenance(self, origin: Origin) -> Provenance:
        # Electricity Maps counts the life cycle unless it is asked not to.
        return Provenance(origin, self.signal, self.scope or "life-cycle")


def _series(
    points: list[tuple[datetime, float | None]], unit: float = 1.0, step_s: float | None = None
) -> Series:
    by_time = {round(time.timestamp()): value for time, value in points}
    if len(by_time) < len({*points}):
        raise ValueError("it gives two values for one time.")
    times_s = sorted(by_time)
    # A marginal rate can dip below zero, and no job is paid for running.
    values = np.maximum(np.array([by_time[time_s] for time_s in times_s], np.float64) * unit, 0.0)
    return Series.from_samples(np.array(times_s, np.float64), values, step_s)


def _checked(kind: type[_Reply], document: Any) -> _Reply:
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        raise ValueError(explain(error)) from None


def _electricity_maps(document: dict[str, Any]) -> Reply:
    single = "carbonIntensity" in document
    reply = _checked(_Maps, document | {"history": [document]} if single else document)
    if len(kinds := {point.kind for point in reply.points} - {None}) > 1:
        raise ValueError("it mixes direct and life-cycle figures.")
    series = _series([(point.time, point.value) for point in reply.points])
    return Reply(reply.zone, series, "average", _SCOPES.get(next(iter(kinds), None)))


def _watttime(document: dict[str, Any]) -> Reply:
    reply = _checked(_WattTime, document)
    if (unit := grams_per_unit(reply.meta.units)) is None:
        raise ValueError(f"its unit, {reply.meta.units!r:.60}, is not a mass of CO2 for each kWh or MWh.")
    points = [(point.point_time, point.value) for point in reply.data]
    series = _series(points, unit, reply.meta.data_point_period_seconds)
    return Reply(reply.meta.region, series, _SIGNALS[reply.meta.signal_type], "direct")


def _document(text: str | bytes) -> dict[str, Any]:
    try:
        return TypeAdapter(dict[str, Any]).validate_json(text)
    except ValidationError:
        raise ValueError("it is not a JSON object.") from None


def parse_reply(text: str | bytes) -> Reply:
    """Its ValueError is a sentence about the reply."""
    return _parse(_document(text))


def _parse(document: dict[str, Any]) -> Reply:
    return _watttime(document) if "meta" in document else _electricity_maps(document)


def read_reply(path: Path) -> Trace:
    with open_text(path) as file:
        text = file.read()
    try:
        reply = _parse(document := _document(text))
    except ValueError as error:
        raise LowtideError(
            f"{path} is not a reply of Electricity Maps or WattTime: {str(error).rstrip('.')}. "
            "Save the reply unchanged, or give a CSV file."
        ) from None
    if "forecast" in document or "generated_at" in document.get("meta", ()):
        raise LowtideError(f"{path} holds a forecast, and a trace is of what happened. Download the history.")
    return Trace(path.name, {regions.canonical(reply.region): reply.series}, reply.provenance("replayed"))
