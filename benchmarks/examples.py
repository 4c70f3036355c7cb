"""Times each example as it comes, and with far more data or clients.

Usage: python -m benchmarks.examples [NAME ...]
"""

import argparse
import json
import shutil
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.interfaces import LOWTIDE, call, seconds
from benchmarks.methods.bench import ROOT, table

NEEDS = {"flower": "flwr", "lora": "peft"}
CROWD = "fleet.clients=1000", "run.clients_per_round=50"
# How many times over each site has its data, and what changes in the run file.
LARGE = {
    "image-folders": (50, ["run.rounds=3"]),
    "regression": (1000, ["run.rounds=3"]),
    "lora": (10, ["run.rounds=1"]),
    "flower": (1, ["fleet.clients=100", "run.clients_per_round=10"]),
    "selector": (1, CROWD),
    "solar": (1, CROWD),
}


def multiply(sites: Path, times: int) -> None:
    for path in [path for path in sites.rglob("*") if path.is_file()]:
        if path.suffix == ".png":
            for copy in range(1, times):
                shutil.copyfile(path, path.with_stem(f"{path.stem}-{copy}"))
        else:
            lines = path.read_text().splitlines(keepends=True)
            header = lines.pop(0) if path.suffix == ".csv" else ""
            path.write_text(header + "".join(lines) * times)


def timed(folder: Path, out: str, *overrides: str) -> list[str]:
    sets = [f"--set={text}" for text in overrides]
    time_s = seconds(partial(call, folder, *LOWTIDE, "simulate", "run.toml", f"--out={out}", *sets))
    summary = json.loads((folder / out / "summary.json").read_text())
    metric = summary["metric"]
    return [f"{time_s:.0f} s", f"{metric} {summary['score']['metrics'][metric]:.3g}"]


def row(folder: Path) -> list[str]:
    small, (times, overrides) = timed(folder, "small"), LARGE[folder.name]
    multiply(folder / "sites", times)
    return [f"`{folder.name}`", *small, *timed(folder, "large", *overrides)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*LARGE])
    names = [name for name in parser.parse_args().names if find_spec(NEEDS.get(name, "torch"))]
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(ROOT / "examples", Path(scratch, "examples"))
        call(folder, sys.executable, "image-folders/make_sites.py")
        table(["Example", "As it comes", "Result", "Large", "Result"], (row(folder / name) for name in names))


if __name__ == "__main__":
    main()
