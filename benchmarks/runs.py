"""Times whole commands as a user runs them, on small and large inputs.

Usage: python -m benchmarks.runs [--data FOLDER] [NAME ...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
SAMPLE_S = 0.5


def _sets(**settings: object) -> list[str]:
    return [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]


def cifar_run(data: Path) -> list[str]:
    files = _sets(task__data=data / "cifar10-subset.npz", carbon__source=data / "us-grid-2021.csv.gz")
    return [str(ROOT / "examples/cifar10.toml"), *files]


def cases(data: Path, scratch: Path) -> dict[str, list[str]]:
    cifar = cifar_run(data)
    (plain := scratch / "plain.toml").write_text("[task]")
    wide = _sets(
        task__entry=f"{ROOT / 'benchmarks/wide_task.py'}:task", run__rounds=5, aggregation__method="memory"
    )
    return {
        "demo": ["demo"],
        "cifar-simulate": ["simulate", *cifar],
        "cifar-up": ["up", *cifar],
        "1000-clients-simulate": [
            "simulate",
            str(plain),
            *_sets(fleet__clients=1000, run__clients_per_round=50),
        ],
        "10m-parameters-up": ["up", str(plain), *wide],
    }


def _memory_mib(process: psutil.Process) -> float:
    """The proportional set size of the whole tree, which counts shared pages once."""
    total = 0
    for member in [process, *process.children()]:
        with suppress(psutil.Error):
            total += member.memory_full_info().pss
    return total / 2**20


def measure(arguments: list[str], out: Path) -> str:
    command = [sys.executable, "-m", "lowtide_cli", *arguments, "--out", str(out)]
    began_s, peak_mib = time.perf_counter(), 0.0
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        while process.poll() is None:
            peak_mib = max(peak_mib, _memory_mib(psutil.Process(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(SAMPLE_S)
        if process.returncode:
            log.seek(0)
            sys.exit(log.read().decode())
    elapsed_s = time.perf_counter() - began_s
    summary = json.loads((out / "summary.json").read_text())
    spent = f"{summary['carbon_g'] / summary['budget_g']:.1%}" if summary["budget_g"] else "no budget"
    ratio = summary["dense_bytes_up"] / summary["bytes_up"]
    return f"{elapsed_s:.0f} s | {peak_mib:,.0f} MiB | {summary['accuracy']:.1%} | {spent} | {ratio:.1f}×"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to run; all if none is named")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/data", help="the full data sets")
    options = parser.parse_args()
    print(
        "| Case | Time | Peak memory | Accuracy | Budget used | Uploads smaller |\n|---|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        known = cases(options.data.absolute(), Path(scratch))
        for name in options.names or known:
            print(f"| `{name}` | {measure(known[name], Path(scratch, name))} |", flush=True)


if __name__ == "__main__":
    main()
