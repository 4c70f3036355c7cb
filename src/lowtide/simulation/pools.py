"""Where simulated clients work: in local processes, in this process, or on a Ray cluster.

Each is an executor whose every process or thread has a stand-in, and runs the functions below.
"""

import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from lowtide import files, process_pool, processes
from lowtide.fleet import Member
from lowtide.messages import Hello, Job, Report
from lowtide.preparation import Setup
from lowtide.settings import Settings
from lowtide.simulation.stand_in import StandIn
from lowtide.worker.outbox import Answer, Outbox, Reader, nothing

_own = threading.local()


def hello(name: str) -> Hello:
    stand_in: StandIn = _own.stand_in
    return stand_in.hello(name)


def keeps_state() -> bool:
    stand_in: StandIn = _own.stand_in
    return stand_in.keeps_state()


def work(job: Job, snapshot: tuple[Path, int], outbox: Outbox) -> Answer:
    """A client's copy of the model would be the coordinator's, bit for bit, so that is what it reads."""
    model = partial(files.read_array, *snapshot) if job.model_digest else nothing
    return outbox.answer(job, partial(_own.stand_in.run, job, model))


def score(job: Job, snapshot: tuple[Path, int]) -> Report:
    stand_in: StandIn = _own.stand_in
    return stand_in.run(job, partial(files.read_array, *snapshot), nothing).report


def _install(settings: Settings, members: list[Member]) -> None:
    _own.stand_in = StandIn(settings, members)


def _most_useful(setup: Setup, cores: int) -> int:
    return min(cores, setup.settings.run.clients_per_round, len(setup.members))


@contextmanager
def local(setup: Setup, workers: int | None) -> Iterator[Executor]:
    count = workers or _most_useful(setup, processes.cores())
    with process_pool.pool(count, _install, setup.settings, setup.members) as pool:
        yield pool


def in_process(setup: Setup) -> Executor:
    """This changes the working directory, so it is for processes that do nothing else."""
    return ThreadPoolExecutor(1, initializer=_install, initargs=(setup.settings, setup.members))


@contextmanager
def on_ray(setup: Setup, address: str, workers: int | None) -> Iterator[Executor]:
    """Models and residuals travel with each job, so the nodes need no shared disk."""
    from lowtide import ray_cluster

    class Distant(ray_cluster.Remote):
        def run(self, job: Job, *readers: Reader) -> object:
            return self.__getattr__("run")(job, *(partial(np.array, read()) for read in readers))

    def install() -> None:
        _own.stand_in = Distant(StandIn, setup.settings, setup.members)

    with ray_cluster.threads(address, lambda cores: workers or _most_useful(setup, cores), install) as pool:
        yield pool
