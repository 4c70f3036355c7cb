"""A training round: the selector chooses, the clients train, and the aggregator moves the model."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from lowtide.aggregation import Round, Update
from lowtide.carbon import Grid
from lowtide.engine import best, budgeting, guards, selecting
from lowtide.engine.books import Books, Commit
from lowtide.engine.choice import Choice
from lowtide.engine.keeper import Move
from lowtide.engine.reading import Reader
from lowtide.engine.state import Hold, Memory, RoundRecord
from lowtide.engine.waiting import INTERVAL
from lowtide.errors import blame
from lowtide.ledger import Entry
from lowtide.messages import Client, Report
from lowtide.tensors import Array
from lowtide.units import HOUR_S, format_time


def plan(books: Books, clients: Sequence[Client], grid: Grid) -> None:
    state, view = books.state, selecting.view(books, clients, grid)
    offered, steps = {candidate.name: candidate for candidate in view.candidates}, {}
    if offered:
        with blame("The selector"):
            steps = {wish.name: max(1, int(wish.steps)) for wish in books.methods.selector.select(view)}
            chosen = [books.clients[offered[name].name] for name in steps]
        books.reserve(chosen, "train", grid, limit=view.limit, steps=steps)
    if len(books.step) < books.settings.run.quorum:
        books.unreserve()
    books.choice = Choice(
        round=view.round,
        policy=books.settings.selection.policy,
        present={client.name for client in clients},
        absences=books.absences.copy(),
        candidates=offered,
        wanted=set([*steps][: view.limit]),
        reasons=view.reasons,
        jobs={entry.job.client: entry for entry in books.step.values()},
    )
    if books.step:
        state.baseline_g += budgeting.baseline_g(books.settings.run, books.pricing, clients, grid)
    reason, hold_s = INTERVAL, books.settings.run.interval
    if not (hold_s or books.step) and books.cheapest_g(clients, grid, "now") > view.available_g:
        reason, hold_s = "cleaner power", HOUR_S  # Or every round would go by, empty, in a moment.
    state.hold = Hold(reason=reason, from_s=grid.time_s, until_s=grid.time_s + hold_s)


def _update(reader: Reader, name: str, memory: Memory) -> Update:
    return Update(
        client=name, read=partial(reader.read, memory), **memory.model_dump(exclude={"job", "factor"})
    )


def _extent(books: Books, entry: Entry, report: Report, most_samples: float) -> tuple[float, float]:
    """The samples that a client counts for, and the share of a whole job that it did."""
    client = books.clients[entry.job.client]
    share = (entry.job.steps - report.steps_left) / books.pricing.quote(client, "train").job.steps
    return min(client.samples, most_samples), min(1.0, share)


def _memory(entry: Entry, samples: float, share: float, factor: float) -> Memory:
    job = entry.job
    return Memory(
        job=job.id,
        factor=factor,
        samples=samples,
        round=job.round,
        rate_scale=job.rate_scale,
        share=share,
        sparsity=job.coding.sparsity,
        norm=factor * entry.norm,
    )


def _usable(books: Books) -> tuple[dict[str, Memory], dict[str, guards.Clip]]:
    """The updates that pass the guards, if they make a quorum."""
    answers, most_samples = books.answers(), guards.most_samples(books)
    entries = {entry.job.client: entry for entry, _ in answers}
    extents = {entry.job.client: _extent(books, entry, report, most_samples) for entry, report in answers}
    clips = guards.clip(books, [*entries.values()], {name: math.prod(both) for name, both in extents.items()})
    if len(clips) < (quorum := books.settings.run.quorum):
        for entry, _ in books.answers():
            books.set_aside(entry, "unused", f"its round had {len(clips)} of a quorum of {quorum}")
        return {}, {}
    return {name: _memory(entries[name], *extents[name], clip.delta) for name, clip in clips.items()}, clips


def _aggregate(books: Books, fresh: dict[str, Memory]) -> Array:
    standings = dict(sorted(books.state.standings.items()))
    returning = [memory for name in fresh if (memory := standings[name].memory)]
    helper = ThreadPoolExecutor(1)
    reader = Reader(books.layout.packing, books.payload, helper, [*returning, *fresh.values()])
    held = {name: _update(reader, name, s.memory) for name, s in standings.items() if s.memory}
    round_ = Round(
        model=books.keeper.model,
        spectral=books.pricing.codings.spectral,
        updates=[_update(reader, name, memory) for name, memory in fresh.items()],
        memories={name: update for name, update in held.items() if standings[name].in_fleet},
        forgotten=[update for name, update in held.items() if not standings[name].in_fleet],
        fleet=[name for name, standing in standings.items() if standing.in_fleet],
        state=books.state.aggregator,
        arrays=books.keeper.arrays,
    )
    with helper, blame("The aggregator"):
        return books.methods.aggregator.aggregate(round_)


def _move(books: Books, fresh: dict[str, Memory], clips: dict[str, guards.Clip]) -> Move:
    samples = sum(memory.samples for memory in fresh.values())
    move = books.keeper.move(
        partial(_aggregate, books, fresh),
        ((m.samples / samples, clips[name].buffers, books.payload(m.job)) for name, m in fresh.items()),
        books.pricing.codings,
        books.state.changed_buffers,
    )
    for name, standing in books.state.standings.items() if books.methods.keeps_updates else ():
        standing.memory = fresh.get(name, standing.memory if standing.in_fleet else None)
    return move


def _record(books: Books, clips: dict[str, guards.Clip]) -> RoundRecord:
    entries = sorted(books.step.values(), key=lambda entry: entry.job.client)
    score = books.step_score()
    return RoundRecord(
        **books.ledger.totals.model_dump(),
        round=books.state.round,
        time=format_time(books.state.step_s),
        gco2_per_kwh=books.state.gco2_per_kwh,
        clients=[entry.job.client for entry in entries],
        problems={entry.job.client: entry.detail for entry in entries if not entry.report},
        clipped=[name for name, clip in clips.items() if clip != guards.Clip()],
        accuracy=score.metrics.get("accuracy") if score else None,
        score=score,
    )


def commit(books: Books) -> Commit:
    state, (fresh, clips) = books.state, _usable(books)
    was_best = best.is_best(books)
    move = _move(books, fresh, clips) if fresh else None
    state.round += 1
    state.training_g += books.step_g()
    state.trained_rounds += bool(fresh)
    state.updates += len(fresh)
    most_loss = guards.most_claimed(books, (report.loss_rms for _, report in books.answers()))
    for entry in books.step.values():
        standing = state.standings[entry.job.client]
        standing.last_round, standing.utility = state.round, 0.0
        if entry.report:
            standing.utility = fresh[entry.job.client].samples * min(entry.report.loss_rms, most_loss)
            standing.committed_job = entry.job.id
    commit = Commit(record=_record(books, clips), was_best=was_best)
    if move is None:
        return commit
    books.moved(move)
    return replace(commit, keeper=books.keeper, broadcast=move.delta + move.buffers)
