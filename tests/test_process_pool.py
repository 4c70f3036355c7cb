"""A pool ends cleanly wherever Ctrl-C or a child's death finds it."""

import subprocess
import sys

import pytest

INTERRUPTED = """
import multiprocessing, os, random, signal, sys, threading
from concurrent.futures import as_completed
from lowtide import process_pool

signal.signal(signal.SIGINT, signal.default_int_handler)
for size, times in (10, 40), (10**7, 10):
    for seed in range(times):
        try:
            with process_pool.pool(2) as pool:
                pool.submit(int).result()
                pressing = threading.Timer(random.Random(seed).random() / 20, os.kill, (os.getpid(), 2))
                pressing.start()
                while True:
                    for future in as_completed([pool.submit(bytes, size) for _ in range(4)]):
                        future.result()
        except KeyboardInterrupt:
            pressing.join()
            print(len(multiprocessing.active_children()), end="")
assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
"""

CUT_SHORT = """
import os
from multiprocessing.connection import Connection
from lowtide import process_pool

def die_in_the_middle_of_the_answer():
    Connection._send_bytes = lambda pipe, _: (pipe._send((1000).to_bytes(4, "big") + b"half"), os._exit(1))

with process_pool.pool(2) as pool:
    pool.submit(die_in_the_middle_of_the_answer).result()
"""


@pytest.mark.long
def test_a_child_that_dies_in_the_middle_of_an_answer():
    done = subprocess.run([sys.executable, "-c", CUT_SHORT], capture_output=True, text=True, timeout=120)
    assert "LowtideError: A training process died" in done.stderr


@pytest.mark.long
def test_ctrl_c_among_a_pools_locks_or_in_the_middle_of_an_answer():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "0" * 50) and "Traceback" not in done.stderr, done.stderr
