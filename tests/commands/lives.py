"""Processes that are started and killed by the hundred, so they are forked with their imports done."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from lowtide_agent import connection
from lowtide_agent.agent import Agent
from lowtide_cli.__main__ import main
from tests.commands.links import Pusher

_SAVING = {"_commit", "save_settlements", "save_state", "write_results"}
_WRITERS = ("/lowtide/run.py", "/store.py", "/checkpoints.py", "/lowtide/files.py", "/folder.py")


def _die_at_a_new_line(graves):
    """On reaching any line, while saving, that no earlier life was killed at."""
    known = set(graves.read_text().split())

    def line(frame, event, _):
        place = f"{Path(frame.f_code.co_filename).name}:{frame.f_code.co_name}:{frame.f_lineno}"
        if event == "line" and place not in known:
            graves.write_text("\n".join([*known, place]))
            os.kill(os.getpid(), signal.SIGKILL)
        return line

    def call(frame, *_):
        caller = frame if frame.f_code.co_filename.endswith(_WRITERS) else None
        while caller and caller.f_code.co_name not in _SAVING:
            caller = caller.f_back
        return line if caller else None

    threading.settrace(call)


def command(folder, arguments, graves=None):
    os.chdir(folder)
    sys.stdout = sys.stderr = (folder / "log").open("a", buffering=1)
    sys.argv = ["lowtide", *arguments]
    if graves:
        _die_at_a_new_line(graves)
    main()


def agent(folder, route, name, size, fault):
    def before_job(job):
        if fault == "dies" and job.round == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        time.sleep(0.05 * (fault == "slow"))

    connection.LONGEST_PAUSE_S = 0.05
    worker = Pusher(name, size, before_job=before_job)
    Agent(worker=worker, folder=folder, note=lambda _: None, problem=print).serve(route)


@contextmanager
def nursery():
    context, born = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(
        [
            *("pytest", "hypothesis", "psutil", "numpy.ma", "uvicorn.protocols.http.auto"),
            "lowtide_agent.agent",
            "lowtide.report.page",
            "lowtide_coordinator.service",
            "lowtide_cli.commands",
            "lowtide_cli.terminal",
            "lowtide_feed.service",
            "lowtide.carbon.redis_source",
        ]
    )

    def start(target, *arguments):
        born.append(context.Process(target=target, args=arguments))
        born[-1].start()
        return born[-1]

    try:
        yield start
    finally:
        for process in born:
            process.kill()
            process.join()
