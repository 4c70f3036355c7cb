"""From the text that names a source, in a run file or on a command line, to the source."""

import os
from dataclasses import replace
from pathlib import Path

from lowtide.carbon.source import Source, TraceSource
from lowtide.carbon.trace import Trace
from lowtide.carbon.trace_file import read_trace
from lowtide.errors import LowtideError

BUNDLED, FEED = "bundled", "feed"
_BUNDLED_FILE = Path(__file__).parents[1] / "data" / "grid-history.csv.gz"


def open_source(source: str, base: Path) -> Source:
    """Open "bundled", a trace file relative to `base`, "feed" or a Redis URL. Redis connects on first use."""
    if source == FEED and "://" not in (source := os.environ.get("LOWTIDE_REDIS", "")):
        raise LowtideError(
            'carbon.source is "feed", but the coordinator has none. Start it with LOWTIDE_REDIS set to the '
            "feed's redis:// address, or in the Helm chart, set feed.source."
        )
    if "://" not in source:
        return TraceSource(open_trace(source, base))
    from lowtide.carbon.redis_source import RedisSource  # redis is slow to import

    return RedisSource(source)


def open_trace(source: str, base: Path) -> Trace:
    """Read "bundled", or a trace file relative to `base`."""
    if "://" in source:
        raise LowtideError(f"A trace is a .csv or .json file, or {BUNDLED!r}. It cannot be a URL.")
    if source == BUNDLED:
        return replace(read_trace(_BUNDLED_FILE), name=BUNDLED)
    return read_trace(base / (Path.home() / source[2:] if source.startswith("~/") else source))
