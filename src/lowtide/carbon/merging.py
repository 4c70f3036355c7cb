"""Several files' traces as one. They may repeat each other, but not disagree."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from lowtide.carbon.grid import Provenance
from lowtide.carbon.series import Series
from lowtide.carbon.trace import Trace
from lowtide.errors import LowtideError
from lowtide.units import format_time

_ROUNDING_GCO2_PER_KWH = 0.0051  # of a trace that has been written

Kind = TypeVar("Kind", bound=str)


def _common(files: Mapping[Kind, str]) -> Kind:
    """A kind that some leave unstated is unstated for the whole."""
    if len(stated := [f"{name} is {kind}" for kind, name in files.items() if kind != "unstated"]) > 1:
        raise LowtideError(f"{', and '.join(stated)}. Kinds cannot be mixed: import them separately.")
    return max(files, key=lambda kind: kind == "unstated")


def _joined(region: str, traces: Sequence[Trace]) -> Series:
    parts = [trace.series[region].rows() for trace in traces]
    rows, origins = np.vstack(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    order = rows[:, 0].argsort(kind="stable")
    rows, origins = rows[order], origins[order]
    repeats = (np.abs(np.diff(rows, axis=0)) <= _ROUNDING_GCO2_PER_KWH).all(1)
    for index in np.flatnonzero((rows[1:, 0] < rows[:-1, 1]) & ~repeats)[:1].tolist():
        names = " and ".join(traces[origin].name for origin in origins[index : index + 2].tolist())
        when = format_time(rows[index + 1, 0])
        raise LowtideError(f"{names} disagree about {region} at {when}. Import one of them, or trim it.")
    return Series.from_rows(np.delete(rows, np.flatnonzero(repeats) + 1, axis=0))


def merged(name: str, traces: Sequence[Trace]) -> Trace:
    signal = _common({trace.provenance.signal: trace.name for trace in traces})
    provenance = Provenance(
        "replayed", signal, _common({trace.provenance.scope: trace.name for trace in traces})
    )
    spellings: dict[str, str] = {}
    holders = defaultdict(list)
    for trace in traces:
        for region, series in trace.series.items():
            if len(series):
                known = spellings.setdefault(region.casefold(), region)
                holders[known].append(Trace(trace.name, {known: series}, provenance))
    return Trace(name, {region: _joined(region, held) for region, held in holders.items()}, provenance)
