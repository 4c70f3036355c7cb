"""`ledger.csv`: a row for each job."""

import csv
import io
from collections.abc import Callable, Iterable
from operator import attrgetter

from lowtide.ledger import Entry
from lowtide.units import format_time

_COLUMNS: dict[str, Callable[[Entry], object]] = {
    "job": attrgetter("job.id"),
    **{name: attrgetter(f"job.{name}") for name in ("round", "kind", "client")},
    "region": attrgetter("region"),
    "time": lambda entry: format_time(entry.time_s),
    **{name: attrgetter(name) for name in ("grams", "reserved_g", "energy_j", "energy_kind", "gco2_per_kwh")},
    **{name: attrgetter(name) for name in ("intensity_kind", "bytes_up", "bytes_down", "outcome", "detail")},
    "transfer_j": attrgetter("transfer_j"),
}


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless a quote comes first."""
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
    )


def csv_rows(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue().encode()


def ledger_rows(entries: Iterable[Entry], *, header: bool) -> bytes:
    return csv_rows([_COLUMNS] * header) + csv_rows((read(e) for read in _COLUMNS.values()) for e in entries)
