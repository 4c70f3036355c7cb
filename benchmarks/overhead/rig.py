"""Starts a server and its clients, and measures them from outside. Linux only."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from lowtide_cli.asking import Coordinator, Unreachable

ROOT = Path(__file__).parents[2]
FLOWER = "flwr==1.47.0"
_QUIET_FLOWER = {
    "FLWR_TELEMETRY_ENABLED": "0",
    "FLWR_DISABLE_UPDATE_CHECK": "1",
    "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
    "FLWR_LOG_LEVEL": "ERROR",
    "no_proxy": "127.0.0.1",
}

# It names the aggregator that a run of ordinary length has, since these are short.
RUN_FILE = '[task]\n[carbon]\nsource = "bundled"\n[aggregation]\nmethod = "memory"'


@dataclass(frozen=True)
class Size:
    clients: int
    params: int
    rounds: int


@dataclass(frozen=True)
class Mark:
    """The totals so far, at the end of a round."""

    time_s: float
    server_cpu_s: float
    server_peak_mib: float
    wire_bytes: int


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def peak_mib(process: psutil.Process) -> float:
    """The kernel's own high-water mark, which no sampling can miss."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def _mark(server: psutil.Process) -> Mark:
    time_s, tree = time.perf_counter(), [server, *server.children(recursive=True)]
    return Mark(
        time_s,
        sum(sum(process.cpu_times()[:4]) for process in tree),
        sum(map(peak_mib, tree)),
        psutil.net_io_counters(pernic=True)["lo"].bytes_sent,
    )


@contextmanager
def started(*arguments: object, piped: bool = False) -> Iterator[subprocess.Popen[str]]:
    output = subprocess.PIPE if piped else sys.stderr
    with subprocess.Popen(
        list(map(str, arguments)),
        cwd=ROOT,
        env=os.environ | _QUIET_FLOWER,
        stdout=output,
        stderr=output,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _await_port(port: int, server: subprocess.Popen[str]) -> None:
    while not any(c.laddr.port == port for c in psutil.Process(server.pid).net_connections()):
        if server.poll() is not None:
            sys.exit(f"The server stopped: {server.communicate()}")
        time.sleep(0.05)


def _marks(server: Sequence[object], clients: Sequence[object], port: int, rounds: int) -> list[Mark]:
    """The server has one round more to run, so that it is still there for the last mark."""
    marks, other = [], []
    with ExitStack() as stack:
        process = stack.enter_context(started(*server, piped=True))
        _await_port(port, process)
        stack.enter_context(started(*clients))
        for line in process.stderr:
            marks.append(_mark(psutil.Process(process.pid))) if line.startswith("round") else other.append(
                line
            )
            if len(marks) == rounds:
                return marks
    sys.exit("".join(other))


def join_string(state: Path, uses: int) -> str:
    """As soon as the coordinator can give one."""
    while True:
        with suppress(Unreachable):
            return str(Coordinator(state).ask("POST", "/tokens", {"uses": uses})["join"])
        time.sleep(0.05)


def lowtide(size: Size, *overrides: str, folder: Path | None = None, niceness: int = 0) -> list[Mark]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        folder, port = folder or Path(temporary), free_port()
        (run_file := folder / "run.toml").write_text(RUN_FILE)
        counts = (f"run.{key}={size.clients}" for key in ("min_clients", "clients_per_round"))
        sets = (f"--set={text}" for text in (f"run.rounds={size.rounds + 1}", *counts, *overrides))
        places = f"--out={folder}/out", f"--state={folder}/state", f"--listen={port}", "--http=0"
        server = [sys.executable, "-m", "lowtide_cli", "coordinator", run_file, *places, *sets]
        agents = ["nice", f"-n{niceness}", sys.executable, "-m", "benchmarks.overhead.lowtide_side"]
        return _marks(server, [*agents, size.clients, size.params, folder], port, size.rounds)


def flower(size: Size, environment: Path) -> list[Mark]:
    """Flower pins grpcio and protobuf, so it is installed apart."""
    python = environment / "bin/python"
    if not (environment / "bin/flwr").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", FLOWER], check=True, stdout=sys.stderr)
    side, port = [python, "-m", "benchmarks.overhead.flower_side"], free_port()
    clients = [*side, "clients", port, size.clients, size.params]
    return _marks(
        [*side, "server", port, size.clients, size.params, size.rounds + 1], clients, port, size.rounds
    )
