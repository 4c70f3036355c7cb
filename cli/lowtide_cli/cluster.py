"""The local cluster of `lowtide up`: the coordinator in this process, and a process for each agent."""

import asyncio
import shutil
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from lowtide import addresses, invitation, processes
from lowtide.errors import LowtideError
from lowtide.fleet import Member
from lowtide.preparation import Setup
from lowtide.report.summary import Summary
from lowtide.run import claim
from lowtide.settings import Settings
from lowtide.units import WEEK_S
from lowtide_cli import stopping
from lowtide_cli.progress import Progress
from lowtide_coordinator.service import Listening, Options, serve_one

MOST_AGENTS = 200


def _agent_process(settings: Settings, member: Member, state: Path, pipe: Connection) -> None:
    """Takes a join string from `pipe`, and sends back (is fatal, text) for each problem."""
    from lowtide.worker.workshop import Workshop
    from lowtide_agent import enrolment
    from lowtide_agent.agent import Agent

    processes.become_child()
    try:
        worker = Workshop(settings, settings.fleet.device).worker(member)
        folder = enrolment.folder_of(state, member.site.name)
        agent = Agent(
            worker=worker,
            folder=folder,
            note=lambda _: None,
            problem=lambda text: pipe.send((False, text)),
            counts_deaths=False,
        )
        # If the run fails, the coordinator says why.
        agent.serve(enrolment.enrol(folder, member.site.name, invitation.read(pipe.recv())))
    except (LowtideError, OSError) as error:
        pipe.send((True, str(error)))
    else:
        pipe.send(None)


@dataclass(frozen=True)
class _Child:
    name: str
    process: BaseProcess
    pipe: Connection

    async def watch(self, progress: Progress) -> None:
        """Pass the agent's problems on until it is done. Raises if it cannot go on."""
        while message := await self._next_message():
            fatal, text = message
            if fatal:
                raise LowtideError(text)
            progress.problem(self.name, text)

    async def _next_message(self) -> tuple[bool, str] | None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(self.pipe, readable.set)
        try:
            await readable.wait()
            message: tuple[bool, str] | None = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join(1)
            return True, f"The agent for {self.name} died with exit code {self.process.exitcode}."
        finally:
            loop.remove_reader(self.pipe)
        return message


async def _coordinate(setup: Setup, options: Options, children: list[_Child], progress: Progress) -> Summary:
    def ready(bound: Listening) -> None:
        progress.listening(bound)
        join = bound.desk.invite(WEEK_S, len(children)).join
        for child in children:
            with suppress(ConnectionError):  # It has already failed, and its watcher will say why.
                child.pipe.send(join)

    serving = asyncio.create_task(serve_one(setup, options, progress, ready))
    watching: asyncio.Future[Any] = asyncio.gather(*(child.watch(progress) for child in children))
    try:
        await asyncio.wait([serving, watching], return_when=asyncio.FIRST_COMPLETED)
        if not serving.done():
            await watching
        return await serving
    finally:
        for task in (serving, watching):
            task.cancel()
        await asyncio.gather(serving, watching, return_exceptions=True)


def up(setup: Setup, listen: str, http: str, progress: Progress) -> Summary:
    if len(setup.members) > MOST_AGENTS:
        raise LowtideError(f"`up` starts a process for each client, {MOST_AGENTS} at most. Use `simulate`.")
    state, children = setup.state_folder / "coordinator", []
    options = Options(state=state, listen=addresses.parse(listen), http=addresses.parse(http))
    claim(setup)
    # Its secrets last only as long as it does, since a run's folder gets passed around.
    shutil.rmtree(state, ignore_errors=True)
    with processes.children() as context:
        with processes.starting():
            for member in setup.members:
                ours, theirs = context.Pipe()
                arguments = (setup.settings, member, setup.clients_folder, theirs)
                process = context.Process(target=_agent_process, args=arguments)
                process.start()
                theirs.close()
                children.append(_Child(member.site.name, process, ours))
        try:
            summary = stopping.run(_coordinate(setup, options, children, progress))
        finally:
            shutil.rmtree(state, ignore_errors=True)
    shutil.rmtree(setup.clients_folder, ignore_errors=True)
    return summary
