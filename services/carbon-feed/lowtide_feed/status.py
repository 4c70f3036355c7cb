"""What the feed says about itself, as JSON and as Prometheus metrics."""

from collections.abc import Iterator
from typing import Literal

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from pydantic import BaseModel

from lowtide.carbon import Provenance, Reading
from lowtide.units import JOULES_PER_KWH


class FeedStatus(BaseModel):
    state: Literal["starting", "publishing", "retrying"]
    problem: str | None
    region_problems: dict[str, str]  # why a provider is giving no new values
    source: str
    redis: str
    provenance: Provenance
    speed: float
    time: str | None  # the grid time last published
    time_s: float | None
    lag_s: float  # real seconds since that was the time
    past_end: bool
    entries_published: int
    failures: int
    readings: dict[str, Reading]


def metrics(status: FeedStatus) -> Iterator[Metric]:
    gauges = [
        ("publishing", "1 if the last write to Redis succeeded.", status.state == "publishing"),
        ("grid_time_seconds", "The grid time last published.", status.time_s),
        ("lag_seconds", "Real time since the published grid time was current.", status.lag_s),
        (
            "failing_regions",
            "Regions for which the provider's last answer was no use.",
            len(status.region_problems),
        ),
        ("speed_ratio", "Grid seconds per real second.", status.speed),
    ]
    for name, meaning, value in gauges:
        if value is not None:
            yield GaugeMetricFamily(f"lowtide_feed_{name}", meaning, value)
    yield CounterMetricFamily("lowtide_feed_entries", "Stream entries written.", status.entries_published)
    yield CounterMetricFamily("lowtide_feed_failures", "Writes to Redis that failed.", status.failures)
    yield from _region_metrics(status)


def _region_metrics(status: FeedStatus) -> Iterator[Metric]:
    known = GaugeMetricFamily("lowtide_feed_known", "1 if the intensity is known.", labels=["region"])
    intensity = GaugeMetricFamily(
        "lowtide_feed_intensity_grams_per_joule",
        "Carbon intensity, where known. Times 3.6e6 gives gCO2/kWh.",
        labels=["region", "origin", "signal", "scope"],
    )
    kind = status.provenance
    for region, reading in status.readings.items():
        known.add_metric([region], reading.known)
        if reading.known:
            labels = [region, kind.origin, kind.signal, kind.scope]
            intensity.add_metric(labels, reading.gco2_per_kwh / JOULES_PER_KWH)
    yield from (known, intensity)
