"""`report.html`: one file with its charts and their library inside, so it opens with no network."""

from collections.abc import Sequence
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined

from lowtide.engine import RoundRecord
from lowtide.report import PLOTLY, STYLE, wording
from lowtide.report.charts import charts
from lowtide.report.summary import Summary
from lowtide.units import format_grams


def render_template(template: str, **values: object) -> str:
    loader = PackageLoader("lowtide.report", ".")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    plotly, style = partial(PLOTLY.read_text, "utf-8"), STYLE.read_text("utf-8")
    return environment.get_template(template).render(plotly=plotly, style=style, **values)


def render(name: str, summary: Summary, rounds: Sequence[RoundRecord]) -> str:
    return render_template(
        "run.html",
        name=name,
        summary=summary,
        headlines=wording.headlines(summary, rounds),
        charts=charts(summary, rounds),
        grams=format_grams,
        metric_value=wording.metric_value,
    )
