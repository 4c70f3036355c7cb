"""Builds the Grafana dashboards with Grafana's own SDK, for compose and the chart alike."""

from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, gauge, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BigValueGraphMode, BigValueTextMode, DataSourceRef
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    FieldColorModeId,
    VariableRefresh,
)

FOLDER = Path(__file__).parents[1] / "k8s/monitoring/dashboards"
SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
GRAMS, WATT_HOURS = "massg", "watth"


def m(name: str, *labels: str) -> str:
    """A metric of the chosen installation. Under compose there is no namespace, and the choice is empty."""
    return "lowtide_" + name + "{" + ", ".join(['namespace="$namespace"', *labels]) + "}"


def one(name: str, by: str = "") -> str:
    """One line, though a restarted pod starts a new series."""
    return f"max by ({by}) ({m(name)})" if by else f"max({m(name)})"


def _panel(kind, title: str, about: str, unit: str, queries: dict[str, str], *, now: bool):
    panel = kind.Panel().title(title).description(about).unit(unit).datasource(SOURCE)
    for letter, (legend, query) in zip("ABCDEF", queries.items(), strict=False):
        target = prometheus.Dataquery().ref_id(letter).expr(query).legend_format(legend).datasource(SOURCE)
        panel.with_target(target.instant() if now else target.range())
    return panel


def _teal(panel):
    colour = dashboard.FieldColor().mode(FieldColorModeId.FIXED).fixed_color("#1aa39c")
    last = common.ReduceDataOptions().calcs(["lastNotNull"])
    return panel.color_scheme(colour).reduce_options(last).span(4).height(4).no_value("None")


def figure(title: str, about: str, query: str, unit: str = "short", *, label: str = ""):
    panel = _teal(_panel(stat, title, about, unit, {label or title: query}, now=True))
    text = BigValueTextMode.NAME if label else BigValueTextMode.VALUE
    return panel.graph_mode(BigValueGraphMode.NONE).text_mode(text)


def dial(title: str, about: str, query: str):
    return _teal(_panel(gauge, title, about, "percentunit", {title: query}, now=True)).min(0).max(1)


def chart(title: str, about: str, unit: str, queries: dict[str, str]):
    panel = _panel(timeseries, title, about, unit, queries, now=False)
    legend = common.VizLegendOptions().show_legend(True)
    return panel.span(12).height(8).axis_soft_min(0).line_width(2).fill_opacity(8).legend(legend)


def _training() -> list:
    moved, dense = (
        f"sum({one(name, 'direction')})" for name in ("transfer_bytes_total", "dense_bytes_total")
    )
    score = "Measured by that round's clients, so it moves with who is chosen. The last is the fleet's."
    return [
        figure("Run", "The present or latest run.", one("run_number")),
        figure("State", "Of that run.", f"{one('run_state', 'state')} == 1", label="{{state}}"),
        dial("Rounds done", "Of those asked for.", f"{one('rounds_total')} / {one('rounds_planned')}"),
        figure("Score", score, one("score"), "none"),
        figure("Samples scored", "The held-out samples behind that score.", one("score_samples")),
        figure("Traffic saved", "Both ways, against float32.", f"1 - {moved} / ({dense} > 0)", "percentunit"),
        chart("Score", score, "none", {"{{metric}}": one("score", "metric")}),
        chart(
            "Rounds",
            "Committed so far.",
            "short",
            {"done": one("rounds_total"), "planned": one("rounds_planned")},
        ),
        chart(
            "Working and waiting",
            "A wait by plan is for the interval, cleaner power, a cap or the operator.",
            "short",
            {"open jobs": one("open_jobs"), "waiting": one("waiting"), "by plan": one("waiting_by_plan")},
        ),
        chart(
            "Bytes",
            "Running totals.",
            "decbytes",
            {"{{direction}}": one("transfer_bytes_total", "direction")},
        ),
    ]


def _carbon() -> list:
    emitted, budget, baseline = (
        one(f"carbon_{name}") for name in ("grams_total", "budget_grams", "baseline_grams")
    )
    energy, estimate = f"{one('energy_joules_total')} / 3600", "An estimate, against whole jobs at random."
    intensity = f"{one('feed_intensity_grams_per_joule', 'region, origin, signal')} * 3.6e6"
    paid = f"{emitted} / ({one('energy_joules_total')} > 0) * 3.6e6"
    return [
        figure("Emitted", "By the run's settled jobs.", emitted, GRAMS),
        dial("Budget used", "None for a run with no budget.", f"{emitted} / {budget}"),
        figure("Saving", estimate, f"1 - {emitted} / ({baseline} > 0)", "percentunit"),
        figure("Energy", "Measured where an agent has a meter, and otherwise modelled.", energy, WATT_HOURS),
        figure("Overrun", "Used beyond reservations.", one("carbon_overrun_grams_total"), GRAMS),
        dial("Cap used", "Of the cap on all runs.", f"{one('cap_used_grams')} / {one('cap_grams')}"),
        chart(
            "Carbon against the budget",
            "An even pace gives each round an equal share.",
            GRAMS,
            {
                "emitted": emitted,
                "with reservations": f"{emitted} + {one('carbon_reserved_grams')}",
                "even pace": one("carbon_planned_grams"),
                "budget": budget,
            },
        ),
        chart(
            "Grid intensity, gCO2/kWh",
            "From the feed, beside the mean that the run has paid.",
            "none",
            {"{{region}} ({{origin}}, {{signal}})": intensity, "the run's mean": paid},
        ),
        chart("Against the baseline", estimate, GRAMS, {"emitted": emitted, "baseline": baseline}),
        chart("Feed lag", "Since it last wrote to Redis.", "s", {"lag": one("feed_lag_seconds")}),
    ]


def _fleet() -> list:
    def rate(name: str, by: str) -> str:
        return f"sum by ({by}) (rate({m(name)}[$__rate_interval]))"

    excluded, refused = m("clients", 'state="excluded"'), m("jobs_total", 'outcome="refused"')
    agents = {"connected": one("agents_online"), "enrolled": one("agents_enrolled")}
    return [
        figure("Agents connected", "The coordinator's page lists each one.", agents["connected"]),
        figure("Agents enrolled", "And not revoked.", agents["enrolled"]),
        figure("Clients excluded", "By the screen or the operator.", f"max({excluded})"),
        figure("Updates refused", "In this run. Its ledger says why.", f"max({refused})"),
        figure("Runs queued", "Behind the present one.", one("runs_queued")),
        figure("Disk trouble", "Whether the coordinator cannot write.", one("disk_trouble"), "bool_yes_no"),
        chart("Agents", "Of the coordinator.", "short", agents),
        chart("Clients", "Of the run.", "short", {"{{state}}": one("clients", "state")}),
        chart(
            "Jobs an hour", "By outcome.", "short", {"{{outcome}}": f"{rate('jobs_total', 'outcome')} * 3600"}
        ),
        chart(
            "Traffic",
            "Models and updates.",
            "Bps",
            {"{{direction}}": rate("transfer_bytes_total", "direction")},
        ),
    ]


def _dashboard(name: str, panels: list) -> str:
    namespaces = (
        dashboard.QueryVariable("namespace")
        .datasource(SOURCE)
        .query("label_values(lowtide_agents_online, namespace)")
        .refresh(VariableRefresh.ON_DASHBOARD_LOAD)
    )
    board = (
        dashboard.Dashboard(f"Lowtide: {name}")
        .uid(f"lowtide-{name}")
        .tags(["lowtide"])
        .refresh("10s")
        .time("now-30m", "now")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .link(
            dashboard.DashboardLink("Lowtide")
            .type("dashboards")
            .tags(["lowtide"])
            .keep_time(True)
            .include_vars(True)
            .placement(None)
        )
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
        .with_variable(namespaces)
    )
    for number, panel in enumerate(panels, 1):
        board.with_panel(panel.id(number))
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build()) + "\n"


def built() -> dict[str, str]:
    panels = {"training": _training(), "carbon": _carbon(), "fleet": _fleet()}
    return {f"{name}.json": _dashboard(name, own) for name, own in panels.items()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for file, text in built().items():
        (FOLDER / file).write_text(text)
