"""Rounds of the small ResNet with all 30 agents behind one real, slow link. It needs root.

Usage: ../shared/bin/with-slow-link 2mbit python -m benchmarks.slow_link [--data FOLDER]

That rig runs it at 10.202.0.1, across the link from the network namespace `edge`.
"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.methods import compression
from benchmarks.methods.bench import SEEDS, Bench, add_options, first_reaching, table
from lowtide import invitation, processes
from lowtide.addresses import Address
from lowtide.comparison.results import Comparison
from lowtide.estimate import estimate
from lowtide.fleet import Member
from lowtide.preparation import prepare
from lowtide.settings import Settings
from lowtide_cli.progress import Progress
from lowtide_coordinator.service import Listening, Options, serve_one

HOST = "10.202.0.1"
TIMED_ROUNDS = 5
# By the fourth round a client has missed as many broadcasts as it ever will. Snapshots are all alike.
WARM_UP_ROUNDS = {"auto": 3, "off": 1}


def _settings(bench: Bench, method: str) -> Settings:
    timed = "screening.method=off", "run.min_clients=30", "fleet.links_mbit_s=[2]"
    return compression.resnet(bench, f"method='{method}'", SEEDS[0], *timed)


def _agent(settings: Settings, member: Member, state: Path, join: str) -> None:
    from lowtide.worker.workshop import Workshop
    from lowtide_agent import enrolment
    from lowtide_agent.agent import Agent

    processes.become_child()
    worker, folder = Workshop(settings, "cpu").worker(member), state / member.site.name
    route = enrolment.enrol(folder, member.site.name, invitation.read(join))
    Agent(worker=worker, folder=folder, note=lambda _: None, problem=print).serve(route)


def _edge(settings: Settings, state: Path) -> None:
    with processes.children() as context:
        join = sys.stdin.readline()
        for member in prepare(settings, state, made_up=True).members:
            context.Process(target=_agent, args=(settings, member, state, join)).start()
        sys.stdin.read()


class _Timer(Progress):
    def __init__(self, rounds: int) -> None:
        super().__init__()
        self.ends_s, self._rounds = [], rounds

    def round(self, record: object) -> None:
        super().round(record)
        self.ends_s.append(time.perf_counter())
        if len(self.ends_s) == self._rounds:
            raise StopAsyncIteration


def _round_s(bench: Bench, method: str) -> float:
    timer = _Timer(WARM_UP_ROUNDS[method] + TIMED_ROUNDS)
    with tempfile.TemporaryDirectory() as folder:
        edge = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--edge", method, folder]
        setup = prepare(_settings(bench, method), Path(folder, "out"), made_up=False)
        options = Options(state=Path(folder, "state"), listen=Address(HOST, 0), http=Address("127.0.0.1", 0))
        with (
            subprocess.Popen(
                ["ip", "netns", "exec", "edge", *edge], stdin=subprocess.PIPE, text=True
            ) as agents,
            suppress(StopAsyncIteration),
        ):

            def ready(bound: Listening) -> None:
                print(bound.desk.invite(3600, 30).join, file=agents.stdin, flush=True)

            asyncio.run(serve_one(setup, options, timer, ready))
    return (timer.ends_s[-1] - timer.ends_s[-1 - TIMED_ROUNDS]) / TIMED_ROUNDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--edge", nargs=2, help=argparse.SUPPRESS)
    bench, options = add_options(parser)
    if options.edge:
        return _edge(_settings(bench, options.edge[0]), Path(options.edge[1]))
    arms = Comparison.of(compression.paired(bench)).arms
    accuracy, rows = min(arm.score.mean for arm in arms), []
    rounds_s = [_round_s(bench, arm.arm) for arm in arms]
    for arm, round_s in zip(arms, rounds_s, strict=True):
        rounds, predicted = first_reaching(arm.curve, accuracy, "round"), estimate(_settings(bench, arm.arm))
        link_s = predicted.shared_transfer_s / predicted.rounds
        rows.append(
            [arm.arm, f"{round_s:.2f} s", f"{link_s:.2f} s", f"{rounds:.0f}", f"{rounds * round_s:.0f} s"]
        )
    header = ["Compression", "A round, timed", "Of which on the link, by `estimate`"]
    return table([*header, f"Rounds to {accuracy:.1%}, simulated", "Their product"], rows)


if __name__ == "__main__":
    main()
