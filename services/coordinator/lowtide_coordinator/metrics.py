"""A coordinator's status for Prometheus: base units, and no label that grows with rounds or clients."""

from collections.abc import Iterator, Mapping

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from lowtide.status import Status
from lowtide_coordinator.views import Overview


def _labelled(family: CounterMetricFamily | GaugeMetricFamily, values: Mapping[str, float | None]) -> Metric:
    for label, value in values.items():
        if value is not None:
            family.add_metric([label], value)
    return family


def metrics(overview: Overview) -> Iterator[Metric]:
    cap = overview.cap
    gauges = {
        "runs_queued": ("Runs that wait their turn", overview.queued),
        "agents_online": ("Agents that are connected", overview.agents_online),
        "disk_trouble": ("1 while the disk cannot be written to", float(bool(overview.trouble))),
        "cap_grams": ("The cap on all runs in this period", cap.grams if cap else None),
        "cap_used_grams": ("Settled and reserved in this period", cap.used_g if cap else None),
    }
    for name, (meaning, value) in gauges.items():
        if value is not None:
            yield GaugeMetricFamily(f"lowtide_{name}", meaning, value)
    if overview.run and overview.run.progress:
        yield from _of_run(overview.run.progress)


def _of_run(status: Status) -> Iterator[Metric]:
    counters = {
        "rounds": ("Training rounds committed", status.round),
        "carbon_grams": ("CO2 of settled jobs", status.carbon_g),
        "carbon_overrun_grams": ("CO2 that jobs used beyond their reservations", status.overrun_g),
        "energy_joules": ("Energy of settled jobs", status.energy_j),
    }
    gauges = {
        "rounds_planned": ("Training rounds in the run file", status.rounds),
        "carbon_budget_grams": ("The run's budget", status.budget_g),
        "carbon_reserved_grams": ("CO2 reserved for open jobs", status.reserved_g),
        "open_jobs": ("Jobs sent and not yet settled", status.open_jobs),
        "waiting": (
            "1 while the run waits for agents, the feed or the clock",
            float(bool(status.waiting_for)),
        ),
        "score_samples": (
            "Held-out samples behind the latest score",
            status.score.samples if status.score else None,
        ),
    }
    for family, values in ((CounterMetricFamily, counters), (GaugeMetricFamily, gauges)):
        for name, (meaning, value) in values.items():
            if value is not None:
                yield family(f"lowtide_{name}", meaning, value)
    yield _labelled(
        CounterMetricFamily("lowtide_transfer_bytes", "Models and updates moved", labels=["direction"]),
        {"up": status.bytes_up, "down": status.bytes_down},
    )
    yield _labelled(
        CounterMetricFamily("lowtide_dense_bytes", "What float32 would have taken", labels=["direction"]),
        {"up": status.dense_bytes_up, "down": status.dense_bytes_down},
    )
    yield _labelled(
        GaugeMetricFamily("lowtide_clients", "Clients of the run", labels=["state"]),
        {"joined": status.clients, "online": status.clients_online, "excluded": status.clients_excluded},
    )
    yield _labelled(
        GaugeMetricFamily(
            "lowtide_score", "The latest held-out value of the task's metric", labels=["metric"]
        ),
        {status.metric: status.score.metrics.get(status.metric)} if status.metric and status.score else {},
    )
