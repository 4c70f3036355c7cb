"""Columns of a CSV file, with what it takes to point at a line when a cell is wrong.

A trace repeats its timestamps and regions many times, so a column holds each distinct text once.
"""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count
from operator import itemgetter
from pathlib import Path
from typing import TextIO, TypeVar

import numpy as np
from numpy.typing import NDArray

from lowtide.errors import LowtideError

MAX_BYTES = 512 * 2**20
_HEADER_LINES = 50
_HEADER_CHARS = 2**18

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Column:
    """Row `i` holds `texts[codes[i]]` and is on line `lines[i]`."""

    path: Path
    name: str
    delimiter: str
    texts: list[str]
    codes: NDArray[np.uint32]
    lines: NDArray[np.uint32]

    def parse(self, parser: Callable[[str], T]) -> list[T]:
        """Parse each distinct text. The parser's ValueError finishes a sentence about the cell."""
        parsed: list[T] = []
        try:
            parsed.extend(map(parser, self.texts))
        except ValueError as problem:
            raise self.error(self.first_row(len(parsed)), str(problem)) from None
        return parsed

    def beside(self, other: "Column") -> "Column":
        """Each row's two cells as one."""
        pairs, codes = np.unique(np.column_stack([self.codes, other.codes]), axis=0, return_inverse=True)
        texts = [f"{self.texts[own]} {other.texts[theirs]}" for own, theirs in pairs.tolist()]
        return replace(self, texts=texts, codes=codes.ravel().astype(np.uint32))

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))

    def cite(self, row: int) -> str:
        return quoted(self.texts[self.codes[row]])

    def error(self, row: int, problem: str) -> LowtideError:
        name = quoted(self.name, 60)[1:-1]
        return LowtideError(f"{self.path}, line {self.lines[row]}: {name} {self.cite(row)} {problem}")


def quoted(text: str, most_chars: int = 40) -> str:
    return repr(text if len(text) <= most_chars else text[:most_chars] + "...")


def keyword(text: str) -> str:
    """A name without its case, spacing and punctuation, so that "gCO₂/kWh" matches "gco2_per_kwh"."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold().replace("/", "per"))


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as raw:
            raw.seek(MAX_BYTES)
            if raw.read(1):
                raise LowtideError(
                    f"{path} holds more than {MAX_BYTES >> 20} MiB of text. Keep fewer regions or months."
                )
            raw.seek(0)
            yield io.TextIOWrapper(raw, encoding="utf-8-sig", newline="")
    except UnicodeDecodeError:
        raise LowtideError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise LowtideError(f"{path} is damaged, cut short or not gzip. Copy or compress it again.") from None
    except OSError as error:
        raise LowtideError(f"Cannot read {path}: {(error.strerror or 'not a plain file').lower()}.") from None


@dataclass(frozen=True)
class Table:
    """An open file, and its header."""

    path: Path
    file: TextIO
    title: str  # the lines above the header
    line: int
    delimiter: str
    cells: list[str]
    countries: Collection[int] = ()  # the places whose headings only look like keywords

    @property
    def keywords(self) -> list[str]:
        return ["" if at in self.countries else keyword(cell) for at, cell in enumerate(self.cells)]

    def place_of(self, *names: str) -> int | None:
        """Of the first of `names` that heads a column."""
        keywords = self.keywords
        for name in names:
            if keywords.count(keyword(name)) > 1:
                raise self.error(f"two columns are named {name}. Keep one.")
            if keyword(name) in keywords:
                return keywords.index(keyword(name))
        return None

    def error(self, problem: str) -> LowtideError:
        return LowtideError(f"{self.path}, line {self.line}: {problem}")

    def columns(self, places: Collection[int]) -> dict[int, Column]:
        """Of two places or more. One table of texts for them all is twice as quick as one for each."""
        code_of: dict[str, int] = defaultdict(count().__next__)
        lines, codes, pick = array("I"), array("I"), itemgetter(*places)
        for line, row in self._rows():
            lines.append(line)
            codes.fromlist([*map(code_of.__getitem__, pick(row))])
        texts, columns = np.array([*code_of], object), {}
        for place, shared in zip(places, np.reshape(codes, (-1, len(places))).T, strict=True):
            used, own = np.unique(shared, return_inverse=True)
            name = self.cells[place].strip()
            columns[place] = Column(
                self.path,
                name,
                self.delimiter,
                texts[used].tolist(),
                own.astype(np.uint32),
                np.asarray(lines),
            )
        return columns

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each data row and its line. Blank rows go, and so do the repeated headers of joined files."""
        self.file.seek(0)
        for _ in range(self.line):
            self.file.readline(_HEADER_CHARS)
        reader = csv.reader(self.file, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        header, first = self.cells, self.line + 1
        width, line = max(place for place, cell in enumerate(header) if cell.strip()) + 1, first
        try:
            for row in reader:
                if row and (row[0].strip() or "".join(row).strip()) and row != header:
                    yield line, row if len(row) == width else _fitted(row, width, f"{self.path}, line {line}")
                line = first + reader.line_num
        except csv.Error as error:
            raise LowtideError(
                f"{self.path}, line {line}: not valid CSV ({error}). Check its quotes."
            ) from None


def _fitted(row: list[str], width: int, where: str) -> list[str]:
    if extra := "".join(row[width:]).strip():
        raise LowtideError(
            f"{where}: {extra[:40]!r} lies beyond the header's {width} columns. "
            "Name its column, or put quotes around values that hold a comma."
        )
    return row + [""] * (width - len(row))


def _cells(text: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return []


def find_table(path: Path, file: TextIO, time_place: Callable[[Sequence[str]], int | None]) -> Table:
    """The header is the first line to name a column of times that has a number under it."""
    texts = [file.readline(_HEADER_CHARS).replace("\0", "") for _ in range(_HEADER_LINES + 1)]
    filled = [(line, text) for line, text in enumerate(texts, 1) if re.search(r"[^\W_]", text)]
    doubtful = []
    for (line, text), (_, below) in zip(filled, [*filled[1:], (0, "")], strict=False):
        for delimiter in sorted(",;\t|", key=lambda delimiter: -len(_cells(text, delimiter))):
            cells = _cells(text, delimiter)
            if sum(map(bool, cells)) > 1 and (place := time_place(cells)) is not None:
                doubtful.append(Table(path, file, "".join(texts[: line - 1]), line, delimiter, cells))
                if re.search(r"\d", "".join(_cells(below, delimiter)[place : place + 1])):
                    return doubtful[-1]
    if not doubtful:
        raise LowtideError(
            f"{path} has no column named timestamp, or the like. A plain table begins "
            "timestamp,region,gco2_per_kwh."
        )
    return max(doubtful, key=lambda table: len(table.cells))
