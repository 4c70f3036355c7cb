"""The carbon statement: a run's grams and kWh by site and region, and where each figure came from."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from lowtide.report.ledger_csv import csv_rows
from lowtide.report.page import render_template
from lowtide.report.summary import Summary
from lowtide.report.tally import Part
from lowtide.units import JOULES_PER_KWH

_MEANINGS = {
    "measured": "Read from the device's meter during the job. Transfers are still modelled.",
    "modelled": "Worked out from the job's arithmetic and bytes, and a declared power and speed.",
    "bounded": "A claim that its job could not account for, held to the nearest that it could.",
    "reserved": "The job never reported, so all that was reserved for it is counted.",
    "live": "From a provider, at the time of the job.",
    "replayed": "From a history that was played back. It is not what the grid emitted while the run ran.",
    "average": "Of all the region's generation, as in location-based accounting.",
    "marginal": "Of the plants that answer a change in load. It is not a location-based Scope 2 factor.",
    "direct": "Combustion only.",
    "life-cycle": "With fuel supply and the building of plants.",
    "unstated": "The source does not say which kind it is.",
    "estimated": "The source had no value, so one above all known values was used.",
    "fixed": "Declared in the run file.",
    "off-grid": "The site makes its own power, which counts as zero.",
}


@dataclass
class _Line:
    jobs: int = 0
    kwh: float = 0.0
    grams: float = 0.0
    energy_kinds: set[str] = field(default_factory=set)
    intensity_kinds: set[str] = field(default_factory=set)


def _lines(parts: Iterable[Part], key: Callable[[Part], tuple[str, ...]]) -> dict[tuple[str, ...], _Line]:
    lines: dict[tuple[str, ...], _Line] = defaultdict(_Line)
    for part in parts:
        line = lines[key(part)]
        line.jobs += part.jobs
        line.kwh += part.energy_j / JOULES_PER_KWH
        line.grams += part.carbon_g
        line.energy_kinds.add(part.energy_kind)
        line.intensity_kinds.add(part.intensity_kind)
    return dict(sorted(lines.items()))


def _figure(value: float) -> str:
    return np.format_float_positional(value, 4, fractional=False, trim="-")


def render(name: str, run_id: str, summary: Summary) -> str:
    words = " ".join([*summary.energy_kinds, *summary.intensity_kinds]).replace(",", "").split()
    tables = {
        ("Region",): _lines(summary.parts, lambda part: (part.region,)),
        ("Site", "Region"): _lines(summary.parts, lambda part: (part.client, part.region)),
    }
    return render_template(
        "statement.html",
        name=name,
        run_id=run_id,
        summary=summary,
        charts=[],
        tables=tables,
        meanings={word: meaning for word, meaning in _MEANINGS.items() if word in words},
        figure=_figure,
        kwh=lambda energy_j: _figure(energy_j / JOULES_PER_KWH),
    )


def rows(summary: Summary) -> bytes:
    header = "site", "region", "energy_kind", "intensity_kind", "jobs", "kwh", "grams"
    body = [
        (p.client, p.region, p.energy_kind, p.intensity_kind, p.jobs, p.energy_j / JOULES_PER_KWH, p.carbon_g)
        for p in summary.parts
    ]
    return csv_rows([header, *body])
