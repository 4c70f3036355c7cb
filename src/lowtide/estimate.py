"""The cost model: the real engine takes a run to its end, with clients that say they did as they were asked.

Nothing is trained. A payload's size is that of random values put through the real codec.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np

from lowtide import initial_model
from lowtide.audit import UNREMARKABLE
from lowtide.compression import Codings
from lowtide.conditions import Conditions
from lowtide.engine import Engine, Saved, Wait, membership
from lowtide.engine.checks import Norms
from lowtide.engine.keeper import Keeper, Move
from lowtide.errors import LowtideError
from lowtide.ledger import Entry, Totals
from lowtide.messages import Client, Coding, Job, Report
from lowtide.preparation import Setup, prepare
from lowtide.processes import require_torch
from lowtide.settings import Settings
from lowtide.simulation.stand_in import StandIn
from lowtide.tensors import Array, is_floating
from lowtide.weights.buffers import write_buffers
from lowtide.weights.changes import pack
from lowtide.weights.model import Model


class Estimate(Totals):
    rounds: int
    jobs: int
    budget_g: float | None
    compute_s: float  # of each step's slowest job
    transfer_s: float  # likewise, with each client on a link of its own
    shared_transfer_s: float  # if all of a step's bytes cross one such link
    span_s: float  # from start to end, with the intervals and waits


def _sample(model: Model, coding: Coding, *, delta: bool = True, buffers: bool = True) -> bytes:
    """Every floating-point buffer is taken to move by a few percent in every round, as BatchNorm's do."""
    packing, rng = model.packing, np.random.default_rng(0)
    vector = None
    if delta:
        vector = rng.standard_exponential(packing.size, np.float32).astype(packing.dtype, copy=False)
        vector[::2] *= -1
    floats = (name for name in packing.buffers if buffers and is_floating(model[name].dtype.name))
    before = {name: np.asarray(rng.lognormal(size=model[name].shape), model[name].dtype) for name in floats}
    after = {
        name: np.asarray(old * rng.normal(1, 0.05, old.shape), old.dtype) for name, old in before.items()
    }
    changed = write_buffers(packing, after, before if delta else None)
    return pack(packing, coding, vector, changed)[0] if delta or changed else b""


@dataclass(kw_only=True)
class _IdleKeeper(Keeper):
    moves: Iterator[Move]

    def check(self, update: bytes, codings: Codings) -> Norms:
        return Norms(1.0, (0.0,) * len(self.model.packing.buffers))

    def move(
        self,
        aggregate: Callable[[], Array],
        updates: Iterable[tuple[float, Mapping[str, float], bytes]],
        codings: Codings,
        changed_buffers: Iterable[str],
    ) -> Move:
        return next(self.moves)


class _Rehearsal(Engine):
    def __init__(self, setup: Setup, model: Model) -> None:
        self._payloads = {"snapshot": model.snapshot.tobytes(), "audit": UNREMARKABLE.to_bytes()}
        saved = Saved(payload=lambda job_id: self._payload(self.step[job_id].job), first_model=lambda: model)
        super().__init__(setup.settings, setup.methods, saved)

    def begin(self, model: Model) -> None:
        super().begin(model)
        self._update, move = cache(partial(_sample, model)), Move(digest="")
        if coding := self.pricing.codings.down:
            delta, buffers = _sample(model, coding, buffers=False), _sample(model, coding, delta=False)
            move = replace(move, delta=delta, buffers=buffers)
        self._keeper = _IdleKeeper(model=model, moves=(replace(move, digest=str(n)) for n in count()))

    def answer(self, job: Job) -> None:
        client, payload = self.clients[job.client], self._payload(job)
        report = Report(
            energy_j=client.profile.energy_j(client.most_flops(job), job.download_bytes + len(payload)),
            trained_samples=client.most_trained(job),
            loss_rms=1.0,
            gradient_rms=1.0,
        )
        self.settle(job.id, report, payload)

    def _payload(self, job: Job) -> bytes:
        return self._update(job.coding) if job.kind == "train" else self._payloads.get(job.kind, b"")


def _times_s(step: Sequence[Entry], clients: dict[str, Client]) -> Array:
    """A step's compute and transfer times, and its transfer time on a shared link."""
    times_s = [(0.0, 0.0)]
    for entry in step:
        client = clients[entry.job.client]
        duration_s = client.profile.duration_s
        times_s.append(
            (duration_s(client.most_flops(entry.job), 0), duration_s(0, entry.bytes_up + entry.bytes_down))
        )
    return np.array([*max(times_s, key=sum), sum(transfer_s for _, transfer_s in times_s)])


def estimate(settings: Settings) -> Estimate:
    """For the run's made-up fleet. Its task is loaded, so this process moves to the run file's folder."""
    if settings.carbon.is_feed:
        raise LowtideError("An estimate looks ahead, so carbon.source must be a trace file, not Redis.")
    setup = prepare(settings, Path(), made_up=True)
    assert setup.start_s is not None
    require_torch()
    fleet, names = StandIn(settings, setup.members), [member.site.name for member in setup.members]
    engine = _Rehearsal(setup, fleet.model(names[0]))
    for name in names:
        membership.admit(engine, fleet.hello(name))
    state, times_s = engine.state, np.zeros(3)
    conditions = Conditions(setup.settings, setup.members, state.conditions)
    with initial_model.blamed(setup.settings):
        engine.start(setup.source.grid(setup.start_s), names, initial_model.read(setup.settings))
    while state.phase != "done":
        grid = setup.source.grid(engine.next_time_s())
        planned = conditions.plan(engine, grid, names)
        if isinstance(planned, Wait):
            if planned.until_s is None:
                raise planned.for_ever()
            continue
        for entry in planned:
            if conditions.drops(entry.job):
                engine.lose(entry.job.id, "it dropped out")
            else:
                engine.answer(entry.job)
        times_s += _times_s(list(engine.step.values()), engine.clients)
        engine.commit()
    return Estimate(
        **engine.ledger.totals.model_dump(),
        rounds=state.round,
        jobs=state.next_job - 1,
        budget_g=state.budget_g,
        **dict(zip(("compute_s", "transfer_s", "shared_transfer_s"), times_s.tolist(), strict=True)),
        span_s=state.free_s - state.start_s,
    )
