"""Times `lowtide carbon import` on made-up years of 60 regions, and the feed's lag in replaying one.

Needs redis-server. Usage: python -m benchmarks.carbon
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.methods.bench import table
from lowtide.carbon import open_source
from lowtide.units import HOUR_S, format_time, parse_time

LOWTIDE = sys.executable, "-m", "lowtide_cli"
REGIONS, HOURS, START_S = [f"R{number}" for number in range(60)], 8760, parse_time("2011-01-01")
FUELS = ["Coal", "Natural Gas", "Nuclear", "Petroleum", "Hydropower", "Solar", "Wind", "Other Fuel Sources"]
REPLAY_S = 20


def _intensities(years: int) -> Iterator[tuple[str, list[float]]]:
    rng = np.random.default_rng(0)
    for hour in range(years * HOURS):
        yield format_time(START_S + hour * HOUR_S), rng.uniform(0, 900, len(REGIONS)).round(2).tolist()


def long(years: int) -> Iterator[str]:
    yield "timestamp,region,gco2_per_kwh\n"
    for stamp, values in _intensities(years):
        yield "".join(f"{stamp},{region},{value}\n" for region, value in zip(REGIONS, values, strict=True))


def wide(years: int) -> Iterator[str]:
    yield f"timestamp,{','.join(REGIONS)}\n"
    yield from (f"{stamp},{','.join(map(str, values))}\n" for stamp, values in _intensities(years))


def eia(years: int) -> Iterator[str]:
    """With as many columns as EIA's own. Each grid has its own size, and about five of the fuels."""
    fuels = [
        f"Net Generation (MW) from {f}{kind}" for kind in ("", " (Imputed)", " (Adjusted)") for f in FUELS
    ]
    others = [f"Demand {number} (MW)" for number in range(16)]
    yield ",".join(["Balancing Authority", "UTC Time at End of Hour", *others, *fuels]) + "\n"
    ends = (time.gmtime(START_S + hour * HOUR_S) for hour in range(1, years * HOURS + 1))
    rng, stamps = np.random.default_rng(0), [time.strftime("%m/%d/%Y %I:%M:%S %p", end) for end in ends]
    cells = np.array([f'"{n:,}"' if n >= 1000 else str(n) for n in range(50_000)] + [""], object)
    for region in REGIONS:
        megawatts = rng.integers(0, 10 ** rng.uniform(1.5, 4.6, len(FUELS)), (len(stamps), len(FUELS)))
        megawatts[:, rng.random(len(FUELS)) < 0.35] = -1
        for stamp, row in zip(stamps, map(",".join, cells[megawatts].tolist()), strict=True):
            yield f"{region},{stamp},{row},{row},{row},{',' * len(FUELS)}{row}\n"


def _import_s(layout, years: int, folder: Path) -> list[str]:
    with (folder / "in.csv").open("w") as file:
        file.writelines(layout(years))
    began_s = time.perf_counter()
    command = [*LOWTIDE, "carbon", "import", folder / "in.csv", "--json", "--out", folder / f"{years}.csv"]
    regions = json.loads(subprocess.check_output(command))["regions"]
    time_s, values = time.perf_counter() - began_s, sum(region["values"] for region in regions.values())
    return [
        layout.__name__,
        f"{values:,}",
        f"{(folder / 'in.csv').stat().st_size / 1e6:.0f} MB",
        f"{time_s:.1f} s",
    ]


def _lag(folder: Path) -> None:
    """A reader asks for the grid as a coordinator would, and compares the feed's clock with real time."""
    url = f"unix://{folder}/redis"
    server = ["redis-server", "--port", "0", "--unixsocket", folder / "redis", "--save", ""]
    command = [*LOWTIDE, "feed", folder / "1.csv", "--redis", url, "--http", "0"]
    with (
        subprocess.Popen(server, stdout=subprocess.DEVNULL, cwd=folder) as redis,
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as feed,
    ):
        try:
            assert re.match("Publishing", said := feed.stderr.readline()), said
            lags_s, unknown, until_s = [], 0, time.monotonic() + REPLAY_S
            with closing(open_source(url, folder)) as source:
                while time.monotonic() < until_s:
                    lags_s.append(time.monotonic() - (now_s := source.now()) / HOUR_S)
                    unknown += sum(not reading.known for reading in source.grid(now_s).readings.values())
                    time.sleep(0.013)
        finally:
            feed.terminate()
            redis.terminate()
    lags_s = np.array(lags_s) - min(lags_s)
    first, last = (f"{part.mean():.2f} s" for part in np.array_split(lags_s, 2))
    print(f"At 3,600x the lag is {first}, then {last}, and {lags_s.max():.2f} s at most. Unknown: {unknown}.")


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        cases = [(eia, 1), (wide, 1), (long, 1), (long, 10)]
        table(["Layout", "Values", "File", "Import"], (_import_s(*case, Path(scratch)) for case in cases))
        _lag(Path(scratch))


if __name__ == "__main__":
    main()
