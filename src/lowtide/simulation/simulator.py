"""Drives a run by handing each step's jobs to a pool."""

import shutil
from collections.abc import Collection
from concurrent.futures import Executor, as_completed

from lowtide import processes
from lowtide.engine import Wait
from lowtide.errors import LowtideError
from lowtide.messages import Job
from lowtide.preparation import Setup
from lowtide.report.summary import Summary
from lowtide.run import Arrival, Run
from lowtide.simulation import pools
from lowtide.simulation.observer import Observer
from lowtide.status import Watcher
from lowtide.worker.outbox import Outbox


def _do_step(setup: Setup, run: Run, jobs: list[Job], pool: Executor, watcher: Watcher) -> None:
    store, clients = run.store, run.engine.clients
    pending = {}
    # Longest first, so that the processes finish together.
    for job in sorted(jobs, key=lambda job: -clients[job.client].most_flops(job)):
        outbox = Outbox(setup.clients_folder, store.run_id, job.client, durable=False)
        pending[pool.submit(pools.work, job, run.downloads.snapshot, outbox)] = job
    for future in as_completed(pending):
        job, answer = pending.pop(future), future.result()
        if answer.error:
            watcher.problem(job.client, answer.error)
        run.receive([Arrival(job.id, answer.report, answer.payload)])


def drive(setup: Setup, pool: Executor, watcher: Watcher, *, observe: Collection[int] = ()) -> Summary:
    """Take a run to its end on `pool`, scoring the whole fleet after each round in `observe`."""
    if setup.start_s is None:
        raise LowtideError(
            "A simulation keeps its own clock, so carbon.source must be a trace file, not Redis."
        )
    names = [member.site.name for member in setup.members]
    with processes.starting():
        arriving = pool.map(pools.hello, names, chunksize=1 + len(names) // 64)
    hellos = list(arriving)
    with Run(setup, watcher, durable=False) as run:
        observer = Observer(setup.out, observe)
        for hello in hellos:
            # A resumed client still holds the model of its last job.
            known = run.engine.state.standings.get(hello.client.name)
            run.join(hello.model_copy(update={"held_digest": known.held_digest}) if known else hello)
        while (jobs := run.advance(names)) is not None:
            if isinstance(jobs, Wait):
                raise jobs.for_ever()
            observer.look(run, pool)
            _do_step(setup, run, jobs, pool, watcher)
        shutil.rmtree(setup.clients_folder, ignore_errors=True)
    return run.summary


def simulate(
    setup: Setup, watcher: Watcher, *, workers: int | None = None, ray: str | None = None
) -> Summary:
    """The result depends neither on the number of workers nor on whether they are on a Ray cluster."""
    with pools.on_ray(setup, ray, workers) if ray else pools.local(setup, workers) as pool:
        with processes.starting():
            first = pool.submit(pools.keeps_state)
        if workers == 1 or not first.result():
            return drive(setup, pool, watcher)
    return simulate(setup, watcher, workers=1, ray=ray)
