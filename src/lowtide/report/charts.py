"""The report's charts, as Plotly figures in plain dictionaries."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

from lowtide.engine import RoundRecord
from lowtide.report.summary import Summary
from lowtide.report.wording import coverage

MOST_ROWS = 60
MOST_BARS = 100
MOST_COLUMNS = 200
MOST_POINTS = 500

_TEAL, _ORANGE, _GREY, _INK = "#0b7a75", "#d9682b", "#8d9aa0", "#16252b"
INTENSITY_COLOURS: dict[str, Any] = {
    "zmin": 0,
    "ygap": 1,
    "colorscale": [[0, "#d8f3e4"], [0.5, "#f7e3a1"], [1, "#d98a5f"]],
    "colorbar": {"title": {"text": "g/kWh"}, "thickness": 12, "outlinewidth": 0},
}

Figure = dict[str, Any]


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    data: list[Figure] = field(default_factory=list)  # with none, only the caption shows
    layout: Figure = field(default_factory=dict)
    wide: bool = False


def plain(text: str) -> str:
    """Plotly reads tags in labels."""
    return escape(text, quote=False)


def axes(x: str, y: str, **y_options: Any) -> Figure:
    shared = {"gridcolor": "#e9eef0", "zeroline": False, "automargin": True, "exponentformat": "none"}
    return {
        "xaxis": {"title": {"text": x}, **shared},
        "yaxis": {"title": {"text": plain(y)}, **shared, **y_options},
        "height": 310,
        "margin": {"l": 10, "r": 10, "t": 10, "b": 10},
        "font": {"family": "system-ui, sans-serif", "color": _INK},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "showlegend": True,
    }


def line(name: str, x: Sequence[Any], y: Sequence[Any], colour: str, dash: str = "solid") -> Figure:
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": {"color": colour, "dash": dash}}


def _score_chart(
    summary: Summary, rounds: Sequence[RoundRecord], x: list[float], final_x: float, unit: str
) -> Chart:
    """`x` is where each round began, since a round's clients score the model that they were sent."""
    metric = summary.metric
    scored = [(at, r.score) for at, r in zip(x, rounds, strict=False) if r.score]
    each = line(
        "Each round's clients", [at for at, _ in scored], [s.metrics.get(metric) for _, s in scored], _TEAL
    )
    data = [each | {"mode": "lines+markers", "marker": {"size": 4}, "text": [coverage(s) for _, s in scored]}]
    if summary.score:
        final = {"x": [final_x], "y": [summary.score.metrics.get(metric)], "text": [coverage(summary.score)]}
        data.append(
            final | {"name": "Final model", "mode": "markers", "marker": {"color": _ORANGE, "size": 11}}
        )
    caption = "Only the chosen clients score a round, so the line moves with who is chosen."
    layout = axes(unit, metric, tickformat=".0%" if metric == "accuracy" else "")
    return Chart(f"{metric[:1].upper()}{metric[1:]} against {unit}", caption, data, layout)


def _carbon_chart(summary: Summary, rounds: Sequence[RoundRecord]) -> Chart:
    data = [line("Emitted", [r.round for r in rounds], [r.carbon_g for r in rounds], _TEAL)]
    if summary.budget_g is not None:
        data.append(line("Budget", [0, summary.rounds], [summary.budget_g] * 2, _ORANGE, "dash"))
    caption = "Training, screening, scoring and transfers. The final evaluation comes after the last round."
    return Chart(
        "Carbon against the budget", caption, data, axes("rounds", "grams of CO₂", rangemode="tozero")
    )


def _bytes_chart(rounds: Sequence[RoundRecord]) -> Chart:
    def total(name: str, key: str, colour: str, dash: str = "solid") -> Figure:
        return line(name, [r.round for r in rounds], [getattr(r, key) / 1e6 for r in rounds], colour, dash)

    data = [total("Up", "bytes_up", _TEAL), total("Down", "bytes_down", _GREY)]
    data.append(total("Up as float32", "dense_bytes_up", _ORANGE, "dash"))
    return Chart(
        "Bytes", "Running totals of updates sent up and models sent down.", data, axes("rounds", "MB")
    )


def _schedule_chart(summary: Summary, rounds: Sequence[RoundRecord]) -> Chart:
    by_client = len(summary.clients) <= MOST_ROWS
    clients = sorted(summary.clients, key=lambda client: (client.region, client.name))
    row_of = {c.name: plain(f"{c.name} · {c.region}" if by_client else c.region) for c in clients}
    regions = {row_of[client.name]: client.region for client in clients}
    cells, times = defaultdict(list), {record.round: record.time for record in rounds}
    for record in rounds:
        for name in record.clients:
            cells[record.round, row_of[name]].append(plain(name))
    intensity = {
        "type": "heatmap",
        "x": [record.round for record in rounds],
        "y": list(regions),
        "z": [[record.gco2_per_kwh.get(region) for record in rounds] for region in regions.values()],
        **INTENSITY_COLOURS,
        "hovertemplate": "%{y}<br>round %{x}: %{z:.0f} g/kWh<extra></extra>",
    }
    size = 8 if len(rounds) <= 60 else 5
    trained = {
        "mode": "markers",
        "x": [round_ for round_, _ in cells],
        "y": [row for _, row in cells],
        "text": [f"{', '.join(names[:10])}<br>{times[round_]}" for (round_, _), names in cells.items()],
        "marker": {
            "color": _INK,
            "size": [min(size * len(names) ** 0.5, 16) for names in cells.values()],
            "opacity": 1,
            "line": {"width": 0},
        },
        "hoverinfo": "text",
    }
    layout = axes("rounds", "", type="category", range=[len(regions) - 0.5, -0.5], dtick=1, showgrid=False)
    layout["xaxis"] |= {
        "range": [min(times, default=1) - 0.5, max(times, default=1) + 0.5],
        "showgrid": False,
    }
    layout |= {"height": max(220, 80 + 17 * len(regions)), "showlegend": False}
    caption = "A dot is training; the colour is that region's intensity, blank if unknown. "
    caption += f"From {rounds[0].time if rounds else summary.start} to {summary.end}."
    return Chart("Who trained when", caption, [intensity, trained], layout, wide=True)


def _screening_chart(summary: Summary) -> Chart:
    title, key = "Probe scores", "probe_score"
    caption = "A client's samples times the root mean square of their gradient norms."
    if any(client.fit is not None for client in summary.clients):
        title, key = "Audit scores", "fit"
        caption = "From each client's latest audit: 1 if its data is like its peers', and 0 if useless."
    scores = {c.name: score for c in summary.clients if (score := getattr(c, key)) is not None}
    probed = sorted((c for c in summary.clients if c.name in scores), key=lambda c: -scores[c.name])
    if len(probed) > MOST_BARS:
        probed, caption = (
            probed[-MOST_BARS:],
            f"{caption} These are the lowest {MOST_BARS} of {len(probed):,}.",
        )
    if not probed:
        return Chart("Screening", "No client was probed or audited.", wide=True)
    corrupt = set(summary.corrupt or ())
    groups = defaultdict(list)
    for client in probed:
        groups[client.excluded, client.name in corrupt].append(client)
    data = [
        {
            "type": "bar",
            "name": ("Excluded" if excluded else "Kept") + (", made corrupt" if spoiled else ""),
            "x": [plain(client.name) for client in clients],
            "y": [scores[client.name] for client in clients],
            "hovertext": [plain(client.reason) for client in clients],
            "marker": {"color": _ORANGE if excluded else _TEAL, "pattern": {"shape": "/" if spoiled else ""}},
        }
        for (excluded, spoiled), clients in sorted(groups.items())
    ]
    layout = axes("", key.replace("_", " "))
    layout["barmode"] = "overlay"
    layout["xaxis"] |= {
        "type": "category",
        "categoryorder": "array",
        "categoryarray": [plain(c.name) for c in probed],
    }
    return Chart(title, caption, data, layout, wide=True)


def charts(summary: Summary, rounds: Sequence[RoundRecord]) -> list[Chart]:
    """Of a long run, the lines have evenly spaced rounds, and the schedule has the latest."""
    spaced = slice((len(rounds) - 1) % (step := -(-len(rounds) // MOST_POINTS) or 1), None, step)
    some, began_g = rounds[spaced], [0.0, *(r.carbon_g for r in rounds)][spaced]
    return [
        _score_chart(summary, some, [r.round - 1 for r in some], summary.rounds, "rounds"),
        _score_chart(summary, some, began_g, summary.carbon_g, "grams"),
        _schedule_chart(summary, rounds[-MOST_COLUMNS:]),
        _carbon_chart(summary, some),
        _bytes_chart(some),
        _screening_chart(summary),
    ]
