"""A pool ends cleanly wherever Ctrl-C finds it."""

import subprocess
import sys

import pytest

INTERRUPTED = """
import multiprocessing, os, random, signal, sys, threading
from concurrent.futures import as_completed
from lowtide import processes

signal.signal(signal.SIGINT, signal.default_int_handler)
for size, times in (10, 40), (10**7, 10):
    for seed in range(times):
        try:
            with processes.pool(2) as pool:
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


@pytest.mark.long
def test_ctrl_c_among_a_pools_locks_or_in_the_middle_of_an_answer():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "0" * 50) and "Traceback" not in done.stderr, done.stderr
