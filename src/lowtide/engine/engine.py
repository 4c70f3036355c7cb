"""The state machine of a run: plan a step, settle its jobs, commit it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace

from lowtide.carbon import Grid
from lowtide.engine import best, budgeting, checks, feasibility, idling, learning, membership, selecting
from lowtide.engine.books import Books, Commit, Saved
from lowtide.engine.checks import Refused
from lowtide.engine.state import Ending
from lowtide.engine.steps import auditing, evaluation, first_model, probing, training
from lowtide.engine.waiting import Room, Wait, within
from lowtide.errors import LowtideError
from lowtide.ledger import Entry, Outcome
from lowtide.messages import Battery, Client, Report
from lowtide.methods import Methods
from lowtide.settings import Budget, Settings
from lowtide.tensors import Tensors
from lowtide.units import format_grams

_STEPS = {
    "snapshot": first_model,
    "probe": probing,
    "audit": auditing,
    "train": training,
    "evaluate": evaluation,
}


class Engine(Books):
    """Its driver saves `state` with the entries of each `plan`, each settled entry, and each `commit`."""

    def __init__(self, settings: Settings, methods: Methods, saved: Saved) -> None:
        super().__init__(settings, methods, saved)
        for name in self.clients:
            membership.overrule(self, name)
        for entry in self.step.values():
            self._note_model(entry)

    def start(self, grid: Grid, online: Collection[str], tensors: Tensors | None) -> Commit:
        """Fix the budget in grams, and take the first model from `tensors` if there are any."""
        membership.keep_only(self, online)
        state, clients = self.state, self.named(online)
        if state.task and state.task.metric == "accuracy" and (self.settings.run.target or 0) > 1:
            raise LowtideError("run.target cannot be reached: accuracy runs from 0 to 1. Write 0.9 for 90%.")
        state.carbon_data, state.live = grid.source, grid.provenance.origin == "live"
        self.settings = self.settings.when_live() if state.live else self.settings
        state.turn_rounds = max(1.0, len(clients) / self.settings.run.clients_per_round)
        membership.take_measure(self)
        state.whole_g = budgeting.whole_g(self.settings.run, self.pricing, clients, grid)
        state.budget_g = self.ledger.budget_g = budgeting.budget_g(self.settings.carbon.budget, state)
        state.start_s = state.step_s = state.free_s = state.idle.until_s = grid.time_s
        state.provenance, state.phase = str(grid.provenance), "snapshot"
        model = None if tensors is None else checks.model_from_file(tensors, self.layout)
        feasibility.check(self, online, grid, None if model is None else model.digest())
        return Commit() if model is None else first_model.adopt(self, model)

    def raise_budget(self, budget: Budget) -> None:
        before_g, after_g = self.state.budget_g, budgeting.budget_g(budget, self.state)
        if after_g is not None and (before_g is None or after_g < before_g):
            now = "no budget" if before_g is None else format_grams(before_g)
            raise Refused(f"A budget can only be raised, and this run has {now}. Stop it to spend less.")
        self.state.budget_g = self.ledger.budget_g = after_g

    def next_time_s(self) -> float:
        """The grid time of the next step when replaying a trace, where the engine keeps the clock."""
        return max(self.state.free_s, self.state.hold.until_s if self.state.hold else -math.inf)

    def too_soon(self, time_s: float) -> Wait | None:
        """Whether to hold off `plan` at `time_s`, when a feed keeps the clock."""
        # A feed that starts over moves time backwards, and that is no reason to wait.
        hold = self.state.hold
        return Wait(hold.reason, hold.until_s) if hold and hold.from_s <= time_s < hold.until_s else None

    def plan(
        self, grid: Grid, online: Collection[str], batteries: Mapping[str, Battery], room: Room | None = None
    ) -> list[Entry] | Wait:
        """Open the next step and reserve its jobs. One with no jobs still has to be committed."""
        state, self.batteries = self.state, batteries
        idling.accrue(self, grid)
        if state.phase == "train":
            state.ended_by = state.ended_by or self._ending(grid.time_s) or self._spent(grid)
            if state.ended_by:
                self._end_training()
        clients = self.named(online) if state.phase == "evaluate" else self.admitted(online)
        if not clients:
            return Wait("an agent to connect")
        present = [client.name for client in clients]
        fleet = [name for name, standing in state.standings.items() if standing.in_fleet]
        if state.phase != "evaluate" and self.failures.stall(present, fleet, trained=state.updates > 0):
            return Wait(f"an agent whose jobs do not fail. {self.failures.latest}".rstrip("."))
        if state.phase == "train" and len(clients) < (quorum := self.settings.run.quorum):
            return Wait(f"a quorum of agents ({len(clients)} of {quorum})")
        if state.phase == "snapshot":
            clients = first_model.senders(self, clients, grid)
        self.room_g = room.left_g if room else math.inf
        wanted = {client.name for client in clients}
        if room and not (clients := within(self, room, clients, grid)):
            return room.wait
        self.absences |= dict.fromkeys(wanted - {c.name for c in clients}, "the cap had no room for it")
        if state.phase == "train":
            if hold := selecting.delay(self, clients, grid):
                state.hold = hold
                return Wait(hold.reason, hold.until_s)
            clients = self._train_or_audit(clients, online, grid)
        state.step_first_job, state.step_s = state.next_job, grid.time_s
        readings = {
            region: grid.reading(region) for region in sorted({c.region for c in self.clients.values()})
        }
        state.gco2_per_kwh = {region: r.gco2_per_kwh if r.known else None for region, r in readings.items()}
        _STEPS[state.phase].plan(self, clients, grid)
        state.free_s = grid.time_s + max((entry.duration_s for entry in self.step.values()), default=0.0)
        idling.note_jobs(self)
        return list(self.step.values())

    def settle(self, job_id: int, report: Report, payload: bytes) -> Entry:
        """Book an open job's answer, whether or not it can be used."""
        entry = self.ledger.open[job_id]
        if report.declined:
            nothing = {"energy_j": 0.0, "energy_kind": "modelled", "bytes_down": 0, "dense_bytes_down": 0}
            return self._book(
                entry, **nothing, outcome="declined", detail="its agent has no bytes, disk or charge to spare"
            )
        # An agent whose copy of the model was spoilt has had to fetch a snapshot as well.
        most_bytes = entry.bytes_down + self.layout.packing.snapshot_bytes
        bytes_down = min(max(report.downloaded_bytes, entry.bytes_down), most_bytes)
        used: dict[str, object] = {"bytes_down": bytes_down}
        if payload:
            dense_bytes = len(payload) if entry.job.kind == "audit" else self.layout.dense_bytes
            used |= {"bytes_up": len(payload), "dense_bytes_up": dense_bytes}
        # With no figure, the job costs its reservation.
        if 0 < report.energy_j < math.inf:
            client = self.clients[entry.job.client]
            energy_j = checks.believed_j(report, entry, client, len(payload), self.job_j(client.name))
            used["transfer_j"] = min(energy_j, client.profile.energy_j(0, bytes_down + len(payload)))
            claimed = math.isclose(energy_j, report.energy_j, rel_tol=1e-6)
            used |= {"energy_j": energy_j, "energy_kind": report.energy_kind if claimed else "bounded"}
        if report.failed:
            return self._book(entry, **used, outcome="failed", detail="the task failed on the client")
        try:
            checks.check_report(report, entry.job, self.clients[entry.job.client])
            if entry.job.kind == "train":
                used["norm"], used["buffer_norms"] = self.keeper.check(payload, self.pricing.codings)
            elif entry.job.kind == "audit":
                checks.check_audit(payload, entry.job)
            elif entry.job.kind == "snapshot":
                first_model.check(self, payload)
        except Refused as error:
            return self._book(entry, **used, outcome="refused", detail=str(error))
        return self._book(entry, **used, outcome="accepted", report=report)

    def lose(self, job_id: int, why: str, outcome: Outcome = "lost") -> Entry:
        """Close a job whose report will never be read. It costs its whole reservation."""
        return self._book(self.ledger.open[job_id], outcome=outcome, detail=why)

    def commit(self) -> Commit:
        """Close the step, once none of its jobs is open."""
        assert not self.ledger.open
        accepted = [entry.job.id for entry, _ in self.answers()]
        commit: Commit = _STEPS[self.state.phase].commit(self)
        commit = replace(commit, set_aside=[self.step[id_] for id_ in accepted if not self.step[id_].report])
        if commit.record and (cause := self._ending(self.next_time_s())):
            self.state.ended_by, self.state.hold = cause, None
        learning.learn(self)
        self.failures.note(self.step.values())
        self.state.step_first_job, self.step = None, {}
        return commit

    def needed_payloads(self) -> set[int]:
        """The jobs whose payloads may still be read."""
        standings = () if self.state.phase == "done" else self.state.standings.values()
        return {*self.step, *(standing.memory.job for standing in standings if standing.memory)}

    def _train_or_audit(self, clients: list[Client], online: Collection[str], grid: Grid) -> list[Client]:
        panel, held_back = auditing.due(self, self.named(online), grid)
        if panel:
            self.state.phase = "audit"
            return panel
        self.absences |= dict.fromkeys(held_back, "it is waiting for an audit")
        present = set(online)
        for name, standing in self.state.standings.items():
            standing.away_rounds = 0 if name in present else standing.away_rounds + 1
        return [client for client in clients if client.name not in held_back]

    def _book(self, entry: Entry, **changes: object) -> Entry:
        entry = self.step[entry.job.id] = entry.model_copy(update=changes)
        self.ledger.settle(entry)
        self._note_model(entry)
        return entry

    def _note_model(self, entry: Entry) -> None:
        if entry.job.model_digest and entry.outcome in ("accepted", "refused", "failed"):
            self.state.standings[entry.job.client].held_digest = entry.job.model_digest

    def _ending(self, time_s: float) -> Ending | None:
        run = self.settings.run
        if self.state.round >= run.rounds:
            return "rounds"
        late = time_s >= self.state.start_s + (run.deadline or math.inf)
        return best.good_enough(self) or ("deadline" if late else None)

    def _spent(self, grid: Grid) -> Ending | None:
        clients = self.admitted(self.clients)
        if not clients:
            raise LowtideError(
                "The screen excluded every client, so there is nobody to train. "
                "List some in screening.keep, or turn screening off."
            )
        available_g = self.spendable_g(grid)
        return "budget" if self.cheapest_g(clients, grid, "low") > available_g else None

    def _end_training(self) -> None:
        if not self.state.updates:
            raise LowtideError(
                f"The run reached the end of its {self.state.ended_by} without one usable update. "
                + (
                    self.failures.latest
                    or "No job fitted the budget or the batteries, or none reported back. See ledger.csv."
                )
            )
        self.state.phase = "evaluate"
