"""Reading a trace from a file in any of the known formats, and writing it in Lowtide's own."""

import csv
import gzip
import io
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lowtide import files
from lowtide.carbon.formats import NO_HINTS, Hints
from lowtide.carbon.formats.intensity_table import read_table
from lowtide.carbon.grid import Floats
from lowtide.carbon.trace import Trace
from lowtide.errors import LowtideError
from lowtide.units import format_time

_BATCH_ROWS = 1 << 16


def read_trace(path: Path, hints: Hints = NO_HINTS) -> Trace:
    """Read a .csv or .json file, gzipped or not. What is in doubt is refused, naming its line."""
    if path.name.lower().removesuffix(".gz").endswith(".json"):
        from lowtide.carbon.formats.replies import read_reply  # pydantic is slow to import

        trace = read_reply(path)
    else:
        trace = read_table(path, hints)
    if not any(map(len, trace.series.values())):
        raise LowtideError(f"{path} has no intensities. Add rows like 2021-04-01T13:00Z,CISO,212.5.")
    return trace


def _cell(region: str) -> str:
    if region.startswith(("=", "+", "-", "@")):
        raise LowtideError(f"A spreadsheet would take the region {region!r} for a formula. Rename it.")
    csv.writer(text := io.StringIO(), lineterminator="").writerow([region])
    return text.getvalue()


def _texts(values: Floats, spell: Callable[[float], str]) -> NDArray[np.object_]:
    """Values repeat, so each is spelled only once."""
    distinct, places = np.unique(values, return_inverse=True)
    texts: NDArray[np.object_] = np.array([*map(spell, distinct.tolist())], object)[places]
    return texts


def write_trace(trace: Trace, path: Path) -> None:
    regions, kinds = sorted(trace.series), f"{trace.provenance.signal},{trace.provenance.scope}"
    starts_s, ends_s, values = np.vstack([trace.series[region].rows() for region in regions]).T
    names = np.array([f",{_cell(region)}," for region in regions], object)
    columns = (
        _texts(starts_s, format_time),
        names.repeat([len(trace.series[region]) for region in regions]),
        _texts(values.round(2), "{:.2f}".format),
        _texts(ends_s - starts_s, lambda step_s: f",{kinds},{step_s:.0f}\n"),
    )
    with (
        files.whole(path, durable=False) as partial,
        gzip.open(partial, "wb", 3) if path.suffix.lower() == ".gz" else partial.open("wb") as file,
    ):
        file.write(b"timestamp,region,gco2_per_kwh,signal,scope,step_s\n")
        for first in range(0, len(values), _BATCH_ROWS):
            cells = np.column_stack([column[first : first + _BATCH_ROWS] for column in columns])
            file.write("".join(cells.ravel().tolist()).encode())
