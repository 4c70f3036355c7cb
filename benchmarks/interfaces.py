"""Times what users call, on a small and a large input: commands, Python, the REST API and the page.

Usage: python -m benchmarks.interfaces [local] [operating]
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from benchmarks.methods.bench import table
from benchmarks.overhead import rig
from lowtide.errors import LowtideError
from lowtide_cli.asking import Coordinator
from tests.browser import chromium

LOWTIDE = sys.executable, "-m", "lowtide_cli"
NOTEBOOK = (
    "import lowtide, task; lowtide.simulate(task.task, run={'rounds': 3}, fleet={'clients': 2}).to_frame()"
)
ROUTES = ["/status", "/runs", "/agents", "/clients?run=1", "/runs/1/figures", "/runs/1/files/ledger.csv"]


def seconds(work: Callable[[], object], times: int = 1) -> float:
    def once() -> float:
        began_s = time.perf_counter()
        work()
        return time.perf_counter() - began_s

    return statistics.median(once() for _ in range(times))


def call(folder: Path, *command: object) -> str:
    return subprocess.run([*map(str, command)], cwd=folder, check=True, capture_output=True, text=True).stdout


def local(folder: Path, large: bool) -> dict[str, float]:
    """The task of `init`, with 1,000 samples or with 1,000,000."""
    times = {"`init`": seconds(partial(call, folder, *LOWTIDE, "init"))}
    task = folder / "task.py"
    task.write_text(task.read_text().replace("1000", "1_000_000" if large else "1000"))
    short = "--set=run.rounds=3", "--set=fleet.clients=2", "--set=training.batch_size=1000"
    lines = {"check": [], "estimate": [], "simulate": ["--out=a", *short], "up": ["--out=b", *short]}
    for name, options in lines.items():
        times[f"`{name}`"] = seconds(partial(call, folder, *LOWTIDE, name, "run.toml", *options))
    code = NOTEBOOK.replace("fleet=", "training={'batch_size': 1000}, fleet=")
    return times | {"`lowtide.simulate`": seconds(partial(call, folder, sys.executable, "-c", code))}


def _page(link: str) -> dict[str, float]:
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(120_000)
        opening = seconds(lambda: (page.goto(link), page.wait_for_selector("#rows tr")))
        drawing = seconds(lambda: page.wait_for_selector(".js-plotly-plot"))
        search = seconds(lambda: (page.fill("#search", "none"), page.wait_for_selector("text=None matches")))
    return {"The page, to its clients": opening, "To its charts": opening + drawing, "A search": search}


def operating(folder: Path, large: bool) -> dict[str, float]:
    """While 10 agents train, or 200 of 2,000."""
    size, ask = rig.Size(2000 if large else 10, 10**5, 10**5), Coordinator(folder / "state").ask

    def fleet() -> None:
        with suppress(SystemExit):
            rig.lowtide(size, "run.clients_per_round=200", folder=folder, niceness=10)

    (thread := threading.Thread(target=fleet)).start()
    rounds = 0
    while rounds < 10:
        time.sleep(0.5)
        with suppress(LowtideError, TypeError):
            rounds = ask("GET", "/status")["run"]["progress"]["round"]

    def command(*words: str) -> str:
        return call(folder, *LOWTIDE, *words, "--state=state")

    def get(route: str) -> None:
        with Coordinator(folder / "state").response("GET", route) as response:
            response.read()

    times = {f"`GET {route}`": seconds(partial(get, route), 5) for route in ROUTES}
    times |= _page(command("page").strip())
    for line in ("status", "runs", "agents", "token", "page", "export --force", "amend --budget=none"):
        times[f"`{line.split()[0]}`"] = seconds(partial(command, *line.split()), 3)
    times |= {f"`{verb}`": seconds(partial(command, verb)) for verb in ("pause", "resume", "stop")}
    thread.join()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["local", "operating"])
    parts = parser.parse_args().parts
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        for part in (part for part in (local, operating) if part.__name__ in parts):
            small, large = (part(Path(tempfile.mkdtemp(dir=scratch)), large) for large in (False, True))
            table(
                ["", "Small", "Large"],
                ([name, f"{small[name]:.3f} s", f"{large[name]:.3f} s"] for name in small),
            )


if __name__ == "__main__":
    main()
