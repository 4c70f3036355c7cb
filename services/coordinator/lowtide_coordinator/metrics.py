"""A coordinator's status for Prometheus: base units, and no label that grows with rounds or clients."""

from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from lowtide.ledger import Outcome
from lowtide.status import Status
from lowtide_coordinator.views import Overview, RunState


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
        "agents_enrolled": ("Agents that are enrolled and not revoked", overview.agents_enrolled),
        "run_number": ("The present or latest run", overview.run.id if overview.run else None),
        "disk_trouble": ("1 while the disk cannot be written to", float(bool(overview.trouble))),
        "cap_grams": ("The cap on all runs in this period", cap.grams if cap else None),
        "cap_used_grams": ("Settled and reserved in this period", cap.used_g if cap else None),
    }
    for name, (meaning, value) in gauges.items():
        if value is not None:
            yield GaugeMetricFamily(f"lowtide_{name}", meaning, value)
    yield _labelled(
        GaugeMetricFamily("lowtide_run_state", "1 for the state of that run", labels=["state"]),
        {state: bool(overview.run and overview.run.state == state) for state in get_args(RunState)},
    )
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
        "carbon_planned_grams": ("The budget's even share for the rounds so far", status.planned_g),
        "carbon_baseline_grams": (
            "An estimate for whole jobs at random, in each round that sent any",
            status.baseline_g,
        ),
        "carbon_reserved_grams": ("CO2 reserved for open jobs", status.reserved_g),
        "open_jobs": ("Jobs sent and not yet settled", status.open_jobs),
        "waiting": (
            "1 while the run waits for agents, the feed or the clock",
            float(bool(status.waiting_for)),
        ),
        "waiting_by_plan": ("1 if that is for a known time, or for the operator", status.waiting_by_plan),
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
        CounterMetricFamily("lowtide_jobs", "Jobs of committed steps", labels=["outcome"]),
        {outcome: status.jobs.get(outcome, 0) for outcome in get_args(Outcome) if outcome != "open"},
    )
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
