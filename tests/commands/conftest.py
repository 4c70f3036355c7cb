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

from tests.redis_server import redis_url  # noqa: F401

ROOT = Path(__file__).parents[2]
PATIENCE_S = 120

SMALL_RUN = """
[task]
entry = "images"
[run]
rounds = 4
clients_per_round = 3
[training]
epochs = 0.25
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


class Command:
    def __init__(self, folder, number, arguments):
        self._out, self._err = folder / f".{number}.out", folder / f".{number}.err"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "lowtide_cli", *map(str, arguments)],
                cwd=folder, stdout=out, stderr=err, start_new_session=True,
                env=os.environ | {"HOME": str(folder)},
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

    def start(line, *arguments, **sections):
        sets = [
            f"--set={section}.{key}={value}"
            for section, keys in sections.items()
            for key, value in keys.items()
        ]
        started.append(Command(tmp_path, len(started), [*line.split(), *arguments, *sets]))
        return started[-1]

    yield start
    for command in started:
        command.kill()


@pytest.fixture
def start(lowtide):
    """Starts a coordinator. Keywords are keys of [run]."""

    def start(listen=0, compression="off", **run):
        sections = {"run": {"rounds": 1, "min_clients": 1} | run, "compression": {"method": compression}}
        sections["run"] = {key: value for key, value in sections["run"].items() if value is not None}
        command = lowtide(f"coordinator run.toml --out out --json --http 0 --listen {listen}", **sections)
        command.address, command.url = command.says(r"Coordinator at (\S+)\. Status: (\S+)/status").groups()
        return command

    return start
