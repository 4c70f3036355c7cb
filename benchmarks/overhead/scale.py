"""One coordinator under a large fleet or a large model: its memory, and how soon it answers meanwhile.

Usage: python -m benchmarks.overhead.scale [NAME ...]
"""

import argparse
import resource
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from statistics import quantiles

from benchmarks.methods.bench import table
from benchmarks.overhead import rig
from lowtide import invitation
from lowtide.errors import LowtideError
from lowtide_agent import enrolment
from lowtide_agent.line import Cut, Line
from lowtide_cli.asking import Coordinator

# The size, and the clients in a round.
CASES = {
    "2000x100k": (rig.Size(2000, 10**5, 12), 200),
    "10x120M": (rig.Size(10, 120 * 10**6, 4), 10),
}
PROBE_S = 0.05


def _probe(ask: Callable[[], object], times_s: list[float], over: threading.Event) -> None:
    """From before the first agent joins until the coordinator is stopped."""
    while not over.wait(PROBE_S):
        with suppress(LowtideError, Cut):
            began_s = time.perf_counter()
            ask()
            times_s.append(time.perf_counter() - began_s)


def _probe_heartbeats(folder: Path, times_s: list[float], over: threading.Event) -> None:
    route = enrolment.enrol(folder / "probe", "probe", invitation.read(rig.join_string(folder / "state", 1)))
    with closing(Line(route)) as line:
        _probe(line.heartbeat, times_s, over)


def _waits(times_s: list[float]) -> str:
    return f"{1000 * quantiles(times_s, n=100)[-1]:.0f}, {1000 * max(times_s):.0f} ms"


def measure(size: rig.Size, per_round: int) -> list[str]:
    over, probes = threading.Event(), {"status": [], "heartbeat": []}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary)
        status = partial(Coordinator(folder / "state").ask, "GET", "/status")
        threading.Thread(target=_probe, args=(status, probes["status"], over), daemon=True).start()
        threading.Thread(
            target=_probe_heartbeats, args=(folder, probes["heartbeat"], over), daemon=True
        ).start()
        try:
            # Agents stand for other machines, so they give way to the coordinator.
            marks = rig.lowtide(size, f"run.clients_per_round={per_round}", folder=folder, niceness=10)
        finally:
            over.set()
    round_s = (marks[-1].time_s - marks[0].time_s) / (len(marks) - 1)
    return [f"{round_s:.1f} s", f"{marks[-1].server_peak_mib:,.0f} MiB", *map(_waits, probes.values())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(CASES)}; all if none is named")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    rows = ([name, CASES[name][1], *measure(*CASES[name])] for name in parser.parse_args().names or CASES)
    table(
        [
            "Agents × parameters",
            "In a round",
            "A round",
            "Peak memory",
            "Status: 99%, slowest",
            "Heartbeat",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
