"""All that an operator can see and do. The REST API is this, with addresses."""

import asyncio
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lowtide import invitation
from lowtide.addresses import Address
from lowtide.engine import Engine
from lowtide.report import folder
from lowtide.settings import Budget
from lowtide.units import format_time
from lowtide.wire import coordinator_pb2 as pb
from lowtide_coordinator import retraining
from lowtide_coordinator.catalogue import RunRecord, Submission
from lowtide_coordinator.errors import Conflict, Interrupted, NotFound
from lowtide_coordinator.identity import Identity
from lowtide_coordinator.lobby import Hangup, Lobby
from lowtide_coordinator.roster import Enrolment, Terms
from lowtide_coordinator.scheduler import REVOKED, Scheduler
from lowtide_coordinator.views import AgentView, Overview, RunView, Token


class Desk:
    def __init__(self, scheduler: Scheduler, lobby: Lobby, identity: Identity, advertised: Address) -> None:
        self._scheduler, self._catalogue, self._roster = scheduler, scheduler.catalogue, scheduler.roster
        self._lobby, self._identity, self._advertised = lobby, identity, advertised

    def present_run(self) -> int | None:
        """Or else the latest."""
        begun = (r for r in self._catalogue.all() if not r.follows or r.started_from is not None)
        latest = self._catalogue.queue() or sorted(begun, key=lambda record: -record.place)
        return self._scheduler.active or (latest[0].id if latest else None)

    def overview(self) -> Overview:
        queue, scheduled, shown = self._catalogue.queue(), self._catalogue.scheduled(), self.present_run()
        return Overview(
            run=self.run(shown) if shown else None,
            queued=sum(record.id != shown for record in queue),
            scheduled=self.run(scheduled[0].id) if scheduled else None,
            agents_online=len(self._lobby.sessions),
            agents_enrolled=self._roster.count(),
            cap=self._scheduler.cap.status(),
            trouble=self._scheduler.trouble,
        )

    def runs(self) -> list[RunView]:
        return [self.run(record.id) for record in self._catalogue.all()]

    def run(self, run: int) -> RunView:
        record, dispatcher = self._catalogue.get(run), self._scheduler.dispatcher_of(run)
        return RunView(
            **record.model_dump(include={"id", "name"}),
            error=retraining.explained(record),
            state="running" if record.state == "queued" and run == self._scheduler.active else record.state,
            submitted=format_time(record.submitted_s),
            folder=str(self._catalogue.folder_of(record)),
            progress=dispatcher.run.status if dispatcher else record.progress,
            every=record.submission.every if record.submission else None,
            due=format_time(record.due_s) if record.due_s else None,
            promotion=retraining.outcome(record),
        )

    def promoted(self, run: int) -> RunView:
        if found := retraining.promoted(self._catalogue, name := self._catalogue.get(run).name):
            return self.run(found.id)
        raise NotFound(f"No run named {name!r} has finished yet. Try again once one has.")

    async def submit(self, submission: Submission) -> RunView:
        if (active := self._scheduler.active) and self._catalogue.get(active).submission is None:
            raise Conflict(
                "This coordinator exits after its one run. For a queue, start it with no run file."
            )
        if isinstance(submission.start_from, int):
            source = self._catalogue.get(submission.start_from)
            if not (source.pending or (self._catalogue.folder_of(source) / folder.MODEL).exists()):
                raise Conflict(
                    f"Run {source.id} has no model to start from. `lowtide runs` lists the others."
                )
        return self._stirred(self._catalogue.add(await asyncio.to_thread(submission.checked)))

    def pause(self, run: int) -> RunView:
        return self._stirred(self._catalogue.change(self._pending(run).id, state="paused"))

    def resume(self, run: int) -> RunView:
        record = self._catalogue.get(run)
        if record.state == "paused":
            return self._stirred(self._catalogue.change(run, state="queued"))
        if record.pending:
            raise Conflict(f"Run {run} is not paused. To resume another, give its number.")
        if record.state == "finished":
            raise Conflict(f"Run {run} has finished. To train on from its model, submit with --from {run}.")
        if record.submission is None:
            raise Conflict(f"Run {run} was not submitted. To resume it, run the command that began it.")
        return self._stirred(self._catalogue.requeue(run))

    async def stop(self, run: int) -> RunView:
        """Answers once the run's folder is written."""
        if self._catalogue.get(run).state != "scheduled":
            self._pending(run)
        self._stirred(self._catalogue.change(run, state="stopped"))
        await self._scheduler.when(lambda: self._scheduler.active != run or self._catalogue.get(run).pending)
        return self.run(run)

    async def amend(self, run: int, budget: Budget | None, kept: Mapping[str, bool]) -> RunView:
        if not (dispatcher := self._scheduler.dispatcher_of(self._pending(run).id)):
            raise Conflict(f"Run {run} has not started. Stop it, and submit it again as you want it.")
        await dispatcher.change(dispatcher.run.amend, budget, kept)
        return self.run(run)

    async def file(self, run: int, name: str) -> Path:
        path = self._catalogue.folder_of(self._catalogue.get(run)) / name
        if name in (folder.MODEL, folder.BEST) and (dispatcher := self._scheduler.dispatcher_of(run)):
            await dispatcher.thread.call(dispatcher.run.write_models, harmless=(OSError,))
        elif self._scheduler.active == run:
            await self._scheduler.when(
                lambda: self._scheduler.active != run or self._scheduler.dispatcher_of(run)
            )
        if not path.exists():
            raise NotFound(
                f"Run {run} has no {name} yet. Try again after a round, or for a report, once it has ended."
            )
        return path

    def agents(self) -> list[AgentView]:
        """Any thread may ask."""
        dispatcher = self._scheduler.dispatcher
        working = {job.client for job in dispatcher.jobs.copy().values()} if dispatcher else set()
        engine = dispatcher.run.engine if dispatcher else None
        return [self._agent(*row, engine, working) for row in sorted(self._roster.agents.copy().items())]

    async def revoke(self, name: str) -> None:
        self._roster.revoke(name)
        if session := self._lobby.sessions.get(name):
            session.tell(Hangup("revoked", "It has been revoked."))
        if dispatcher := self._scheduler.dispatcher:
            with suppress(Interrupted):  # It is done again whenever a run opens.
                await dispatcher.dismiss(name, REVOKED)

    def invite(self, lasts_s: float, uses: int, region: str = "", address: Address | None = None) -> Token:
        terms, target = Terms(expires_s=time.time() + lasts_s, uses=uses), str(address or self._advertised)
        contents = pb.Invitation(
            address=target,
            authority=ssl.PEM_cert_to_DER_cert(self._identity.authority),
            server_name=self._identity.server_name,
            secret=self._roster.invite(terms),
            region=region,
        )
        return Token(
            join=invitation.write(contents), address=target, expires=format_time(terms.expires_s), uses=uses
        )

    def cancel_invitations(self) -> None:
        self._roster.cancel_invitations()

    def _agent(self, name: str, enrolment: Enrolment, engine: Engine | None, working: set[str]) -> AgentView:
        session, left_s = self._lobby.sessions.get(name), self._lobby.left_s.get(name)
        standing = engine.state.standings.get(name) if engine and not enrolment.revoked else None
        client = session.client if session else engine.clients.get(name) if engine else None
        battery = (session and session.battery) or (engine and engine.batteries.get(name))
        view = AgentView(
            name=name,
            state="revoked" if enrolment.revoked else "online" if session else "offline",
            enrolled=format_time(enrolment.enrolled_s),
            last_seen=format_time(left_s) if left_s and not session else None,
            region=client.region if client else None,
            samples=client.samples if client else None,
            meter=(client.meter or None) if client else None,
            battery=round(battery.level, 2) if battery else None,
            in_run=None,
            reason="",
        )
        if session and session.refusal:
            view.in_run, view.reason = "refused", session.refusal
        elif standing:
            view.in_run = "excluded" if standing.excluded else "working" if name in working else "waiting"
            view.reason = standing.reason
        return view

    def _pending(self, run: int) -> RunRecord:
        if not (record := self._catalogue.get(run)).pending:
            if record.state == "scheduled":
                raise Conflict(f"Run {run} is not due yet. `lowtide resume {run}` starts it now.")
            later = "".join(
                f" Run {r.id} is scheduled: give its number." for r in self._catalogue.scheduled()[:1]
            )
            raise Conflict(f"Run {run} has already {record.state}.{later}")
        return record

    def _stirred(self, record: RunRecord) -> RunView:
        self._scheduler.stir()
        return self.run(record.id)
