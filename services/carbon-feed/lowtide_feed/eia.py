"""A year of every US balancing authority, from EIA-930's six-month files, which are kept once downloaded."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import httpx

from lowtide import files
from lowtide.carbon import Trace, read_trace
from lowtide.carbon.formats.table import MAX_BYTES
from lowtide.carbon.merging import merged
from lowtide.errors import LowtideError
from lowtide.units import HOUR_S, parse_time
from lowtide_feed.web import Denied, Service

URL = "https://www.eia.gov/electricity/gridmonitor/sixMonthFiles"
_FUELS_FROM_S = parse_time("2018-07-01")
_DAY_S = 24 * HOUR_S
_REVISED_FOR_S = 30 * _DAY_S

# A file's name, its bytes so far, and its size if that is known.
Progress = Callable[[str, int, int | None], None]


def _halves(year: int) -> dict[str, float]:
    """The files that have generation by fuel, and when each one's months end."""
    starts_s = [parse_time(day) for day in (f"{year:04}-01-01", f"{year:04}-07-01", f"{year + 1:04}-01-01")]
    return {
        f"EIA930_BALANCE_{year}_{months}.csv": starts_s[half + 1]
        for half, months in enumerate(("Jan_Jun", "Jul_Dec"))
        if _FUELS_FROM_S <= starts_s[half] < time.time()
    }


def _is_current(path: Path, end_s: float) -> bool:
    return path.exists() and path.stat().st_mtime > min(end_s + _REVISED_FOR_S, time.time() - _DAY_S)


async def _download(service: Service, path: Path, progress: Progress) -> Trace:
    """It is kept only if it can be read: a page that says "not found" can come with a status of 200."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with files.whole(path, durable=True) as partial:

        async def save(response: httpx.Response) -> None:
            size = response.headers.get("content-length", "")
            with partial.open("wb") as file:
                async for chunk in response.aiter_bytes():
                    if file.write(chunk) and file.tell() > MAX_BYTES:
                        raise LowtideError(f"EIA's {path.name} is over {MAX_BYTES >> 20} MiB. Check --url.")
                    progress(
                        path.name, response.num_bytes_downloaded, int(size) if size.isdecimal() else None
                    )

        await service.ask(f"/{path.name}", save)
        try:
            return replace(read_trace(partial), name=path.name)
        except LowtideError as error:
            cause = str(error).replace(str(partial), path.name)
            raise LowtideError(
                f"What EIA sent is not its generation by fuel, so check --url and try again: {cause}"
            ) from None


async def fetch_year(year: int, cache: Path, url: str | None, progress: Progress) -> Trace:
    if not (halves := _halves(year) if 1 <= year < 9999 else {}):
        raise LowtideError(
            f"EIA has generation by fuel from July 2018 until now, and none for {year}. "
            "Choose another --year."
        )
    service, traces = Service("EIA", url or URL, follows_redirects=True), []
    try:
        for name, end_s in halves.items():
            try:
                path = cache / name
                traces.append(
                    read_trace(path) if _is_current(path, end_s) else await _download(service, path, progress)
                )
            except Denied as denied:
                # The present half-year's file may not have been begun.
                if not (denied.status == httpx.codes.NOT_FOUND and traces and end_s > time.time()):
                    raise LowtideError(
                        f"Cannot download {name}: {str(denied).rstrip('.')}. Check --year and --url."
                    ) from None
    finally:
        await service.close()
    return merged(f"EIA-930, {year}", traces)
