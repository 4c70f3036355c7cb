"""One coordinator under a large fleet or a large model: its memory, and how soon it answers meanwhile.

Usage: python -m benchmarks.overhead.scale [NAME ...]
"""

import argparse
import resource
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import grpc

from benchmarks.methods.bench import table
from benchmarks.overhead import rig
from lowtide import wire
from lowtide.errors import LowtideError
from lowtide.wire import coordinator_pb2 as pb
from lowtide.wire import coordinator_pb2_grpc as pb_grpc
from lowtide_cli import asking

# The size, and the clients in a round.
CASES = {
    "2000x100k": (rig.Size(2000, 10**5, 12), 200),
    "10x120M": (rig.Size(10, 120 * 10**6, 4), 10),
}
PROBE_S = 0.05


def _probe(ask: Callable[[], object], times_s: list[float], over: threading.Event) -> None:
    """From before the first agent joins until the coordinator is stopped."""
    while not over.wait(PROBE_S):
        with suppress(LowtideError, grpc.RpcError):
            began_s = time.perf_counter()
            ask()
            times_s.append(time.perf_counter() - began_s)


def measure(size: rig.Size, per_round: int) -> list[str]:
    ports, over = (rig.free_port(), rig.free_port()), threading.Event()
    quick = [
        *wire.CHANNEL_OPTIONS,
        ("grpc.initial_reconnect_backoff_ms", 100),
        ("grpc.max_reconnect_backoff_ms", 100),
    ]
    stub = pb_grpc.CoordinatorStub(grpc.insecure_channel(f"127.0.0.1:{ports[0]}", quick))
    probes = {lambda: asking.fetch(str(ports[1])): [], lambda: stub.Heartbeat(pb.Nothing()): []}
    for ask, times_s in probes.items():
        threading.Thread(target=_probe, args=(ask, times_s, over)).start()
    try:
        # Agents stand for other machines, so they give way to the coordinator.
        marks = rig.lowtide(size, f"run.clients_per_round={per_round}", ports=ports, niceness=10)
    finally:
        over.set()
    round_s = (marks[-1].time_s - marks[0].time_s) / (len(marks) - 1)
    slowest = (f"{1000 * max(times_s):.0f} ms of {len(times_s):,}" for times_s in probes.values())
    return [f"{round_s:.1f} s", f"{marks[-1].server_peak_mib:,.0f} MiB", *slowest]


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
            "Slowest status",
            "Slowest heartbeat",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
