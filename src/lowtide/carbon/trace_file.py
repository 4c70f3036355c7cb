"""Reading a trace from a file in any of the known formats, and writing it in Lowtide's own."""

import csv
import gzip
import io
from pathlib import Path

import numpy as np

from lowtide import files
from lowtide.carbon.formats import NO_HINTS, Hints
from lowtide.carbon.formats.intensity_table import read_table
from lowtide.carbon.trace import Trace
from lowtide.errors import LowtideError
from lowtide.units import format_time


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


def write_trace(trace: Trace, path: Path) -> None:
    kinds = f"{trace.provenance.signal},{trace.provenance.scope}"
    times_s = np.unique(np.concatenate([series.starts_s for series in trace.series.values()]))
    stamps = {time_s: format_time(time_s) for time_s in times_s.tolist()}
    with (
        files.whole(path, durable=False) as partial,
        gzip.open(partial, "wb", compresslevel=3)
        if path.suffix.lower() == ".gz"
        else partial.open("wb") as file,
    ):
        file.write(b"timestamp,region,gco2_per_kwh,signal,scope,step_s\n")
        for region, series in sorted(trace.series.items()):
            name, rows = _cell(region), series.rows().tolist()
            lines = [
                f"{stamps[start]},{name},{value:.2f},{kinds},{end - start:.0f}\n"
                for start, end, value in rows
            ]
            file.write("".join(lines).encode())
