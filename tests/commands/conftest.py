"""Runs the real `lowtide` command, each time in a session of its own so that leftovers show."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from lowtide import invitation
from lowtide_agent import enrolment
from lowtide_cli.asking import Coordinator
from tests.redis_server import free_port, redis_url  # noqa: F401

ROOT = Path(__file__).parents[2]
PATIENCE_S = 120
LAUNCHER = sys.executable, "-m", "lowtide_cli"

SMALL_RUN = """
[task]
entry = "images"
[run]
rounds = 4
clients_per_round = 3
[training]
epochs = 0.25
[aggregation]
method = "memory"
[carbon]
source = "bundled"
[fleet]
clients = 4
"""


def until(condition):
    give_up = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < give_up, "gave up waiting"
        time.sleep(0.02)
    return result


def assignments(sections):
    keys = ((section, *item) for section, table in sections.items() for item in table.items())
    return [f"{section}.{key}={value}" for section, key, value in keys if value is not None]


class Command:
    def __init__(self, folder, number, arguments, launcher):
        self._out, self._err = folder / f".{number}.out", folder / f".{number}.err"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LOWTIDE_")}
        own = {"HOME": str(folder), "PYTHONPATH": str(ROOT), "LOWTIDE_SYSFS": str(folder / "sys")}
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [*launcher, *map(str, arguments)],
                cwd=folder, stdout=out, stderr=err, start_new_session=True,
                env=inherited | own,
            )  # fmt: skip

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    def says(self, pattern):
        def said():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.stderr)
            assert match or not ended, self.stderr
            return match

        return until(said)

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.getsid(process.pid) == self.process.pid and process.status() != psutil.STATUS_ZOMBIE:
                    found.append(process)
        return found

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)

    def ends(self, code=0):
        assert self.process.wait(PATIENCE_S) == code, self.stderr
        assert "Traceback" not in self.stderr
        assert self.processes() == []
        return self

    def summary(self):
        return json.loads(self.ends().stdout)

    def kill(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


@pytest.fixture
def lowtide(tmp_path):
    """Starts the command in `tmp_path`, where `run.toml` is a small run. Keywords become --set."""
    (tmp_path / "run.toml").write_text(SMALL_RUN)
    started = []

    def start(line, *arguments, launcher=LAUNCHER, **sections):
        sets = [f"--set={text}" for text in assignments(sections)]
        started.append(Command(tmp_path, len(started), [*line.split(), *arguments, *sets], launcher))
        return started[-1]

    yield start
    for command in started:
        command.kill()


class Office:
    """A coordinator's process, with its REST API at hand."""

    def __init__(self, command):
        self.command = command
        said = command.says(r"Coordinator at (\S+), with its API at (\S+) and --state (.+)")
        self.address, self.url = said[1], said[2]
        self.use_state(Path(said[3]))

    def use_state(self, folder):
        self.state, self.ask = folder, Coordinator(folder).ask

    def __getattr__(self, name):
        return getattr(self.command, name)

    def token(self, **terms):
        return self.ask("POST", "/tokens", terms)["join"]

    def enrol(self, name, join=None):
        """Gives the agent's folder and its route."""
        folder = enrolment.folder_of(self.home / "agents", name)
        route = None if join else enrolment.saved(folder)
        return folder, route or enrolment.enrol(folder, name, invitation.read(join or self.token()))

    def submit(self, compression="off", text=SMALL_RUN, **sections):
        sections["run"] = {"rounds": 1, "min_clients": 1} | sections.get("run", {})
        overrides = [f"compression.method={compression}", *assignments(sections)]
        return self.ask("POST", "/runs", {"text": text, "overrides": overrides})["id"]

    def run(self, run=1):
        return self.ask("GET", f"/runs/{run}")

    def progress(self, holds, run=1):
        return until(lambda: (now := self.run(run)["progress"]) and holds(now) and now)

    def waits_for(self, words, run=1):
        return self.progress(lambda now: words in (now["waiting_for"] or ""), run)

    def ended(self, run=1):
        return until(lambda: (now := self.run(run))["state"] in ("finished", "failed", "stopped") and now)


@pytest.fixture
def office(lowtide, tmp_path):
    """Starts a coordinator that stays. It takes the same port each time."""
    port = free_port()

    def start(*arguments, **options):
        started = Office(lowtide(f"coordinator --listen {port} --http 0", *arguments, **options))
        started.home = tmp_path
        return started

    return start


@pytest.fixture
def start(office):
    """Starts a coordinator for one run. Keywords are keys of [run]."""

    def start(compression="off", **run):
        run = {"rounds": 1, "min_clients": 1} | run
        return office("run.toml", "--out=out", "--json", run=run, compression={"method": compression})

    return start
