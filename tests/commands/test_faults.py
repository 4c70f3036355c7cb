"""What goes wrong in a run's life, on real processes and sockets."""

import json
import shutil
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from lowtide import wire
from lowtide.errors import LowtideError
from lowtide_agent import agent as agent_module
from tests.commands import hurried
from tests.commands.conftest import LAUNCHER, until
from tests.commands.links import Link, Pusher, Serving
from tests.commands.puppets import CLOSED, Puppet, exported, ledger
from tests.conftest import unavailable
from tests.engine.rig import w
from tests.redis_server import running_redis

FEDAVG = {"method": "fedavg"}


def trained(coordinator, run=1):
    rows = ledger(coordinator.state / f"runs/{run}")
    return sorted(
        (int(row["round"]), row["client"], row["outcome"]) for row in rows if row["kind"] == "train"
    )


def test_no_bad_update_or_claim_moves_the_model_or_breaks_the_ledger(office):
    coordinator, model = office(), w(0, 0)
    answers = {
        "a": (w(1, 1), {}),
        "b": (w(1, 1), {}),
        "broadcasts": (w(5), {}),
        "infinite": (w(1, np.inf), {}),
        "no-samples": (w(5, 5), {"trained_samples": 0}),
        "negative": (w(5, 5), {"trained_samples": -3}),
        "thousandfold": (w(1000, 1000), {}),
        "billion": (w(2, 2), {"energy_j": 1e17, "energy_kind": "measured"}),
    }
    coordinator.submit(
        run={"min_clients": 8, "clients_per_round": 8}, aggregation=FEDAVG, carbon={"budget": "10 kg"}
    )
    puppets = {
        name: Puppet(coordinator, name, model, samples=10**9 if name == "billion" else 10) for name in answers
    }
    puppets["a"].send(puppets["a"].job(), model)
    for name, (update, claims) in answers.items():
        puppets[name].send(puppets[name].job(), update, **claims)
    assert coordinator.ended()["progress"]["carbon_g"] < 10_000
    assert exported(coordinator.state, "runs/1") == pytest.approx((1 + 1 + 4 * 2) / 6)
    problems = json.loads((coordinator.state / "runs/1/rounds.jsonl").read_text())["problems"]
    assert problems.keys() == answers.keys() - {"a", "b", "billion"}
    assert "'w'" in problems["broadcasts"] and "'w'" in problems["infinite"]
    for puppet in puppets.values():
        puppet.close()


@pytest.mark.long
def test_an_hour_of_silent_training_keeps_its_connection_and_its_result(office, monkeypatch):
    sleep, wait = time.sleep, threading.Event.wait
    beat_s = wire.HEARTBEAT_S
    monkeypatch.setattr(
        threading.Event,
        "wait",
        lambda self, timeout=None: wait(self, beat_s / hurried.SPEED if timeout == beat_s else timeout),
    )
    coordinator = office(launcher=(sys.executable, "-m", hurried.__name__))
    coordinator.submit()
    link = Link(coordinator.address)
    worker = Pusher("a", 100, before_job=lambda job: sleep(3600 / hurried.SPEED * (job.kind == "train")))
    agent = Serving(worker, coordinator, link)
    until(lambda: len(worker.jobs) == 1)
    before = link.carried[0]
    until(lambda: len(worker.jobs) == 2)
    coordinator.ended()
    assert trained(coordinator) == [(1, "a", "accepted")] and link.carried[0] - before > 50 * 100
    assert "Waiting" not in "".join(agent.notes)


@pytest.mark.parametrize("downward_only", [False, True], ids=["silent drop", "lost receipt"])
def test_an_agent_notices_a_dead_link_and_its_update_counts_once(office, monkeypatch, downward_only):
    monkeypatch.setattr(wire, "HEARTBEAT_S", 0.5)
    coordinator = office()
    coordinator.submit(run={"rounds": 2}, aggregation=FEDAVG)
    link = Link(coordinator.address)
    worker = Pusher(
        "a", 100, before_job=lambda job: job.round == 1 and link.fall_silent(downward_only=downward_only)
    )
    Serving(worker, coordinator, link)
    coordinator.ended()
    assert trained(coordinator) == [(1, "a", "accepted"), (2, "a", "accepted")] and len(link.carried) > 1
    assert [job.kind for job, _ in worker.jobs] == ["train", "train", "evaluate"]
    deltas = [np.random.default_rng(job.seed).standard_normal(100, np.float32) for job, _ in worker.jobs[:2]]
    assert np.array_equal(exported(coordinator.state, "runs/1"), sum(deltas))


def test_a_round_closes_when_all_die_waits_for_a_quorum_and_goes_on(office):
    coordinator = office()
    coordinator.submit(
        run={"rounds": 3, "min_clients": 2, "quorum": 2, "reconnect_timeout": "0.2s"}, aggregation=FEDAVG
    )
    with Puppet(coordinator, "a", w(0)) as a, Puppet(coordinator, "b", w(0)) as b:
        a.send(a.job(), w(0))
        a.job(), b.job()
    assert coordinator.waits_for("an agent to connect")["round"] == 1
    with Puppet(coordinator, "a", w(0)) as a:
        coordinator.waits_for("a quorum of agents (1 of 2)")
        with Puppet(coordinator, "b", w(0)) as b:
            a.send(a.job(), w(100))
            b.job()
        coordinator.progress(lambda now: now["round"] == 2)
        with Puppet(coordinator, "b", w(0)) as b:
            a.send(a.job(), w(1))
            b.send(b.job(), w(3))
            coordinator.ended()
    assert [outcome for *_, outcome in trained(coordinator)] == [
        "lost",
        "lost",
        "unused",
        "lost",
        "accepted",
        "accepted",
    ]
    assert exported(coordinator.state, "runs/1") == 2


def test_a_straggler_is_left_behind_and_passed_over_until_it_answers(office):
    coordinator = office()
    coordinator.submit(
        run={"rounds": 4, "min_clients": 2, "straggler_timeout": "0"}, screening={"method": "off"}
    )
    with Puppet(coordinator, "a", w(0)) as a, Puppet(coordinator, "b", w(0)) as b:
        a.send(a.job(), w(0))
        a.send(a.job(), w(1))
        b.send(b.job(), w(1))
        a.send(a.job(), w(1))
        late, third = b.job(), a.job()
        assert b.send(late, w(1)) == CLOSED
        a.send(third, w(1))
        b.send(b.job(), w(1))
        a.send(a.job(), w(1))
        coordinator.ended()
    assert [row for row in trained(coordinator) if row[1] == "b"] == [
        (1, "b", "accepted"),
        (2, "b", "lost"),
        (4, "b", "accepted"),
    ]


def test_every_agent_learns_of_the_end(office):
    coordinator = office()
    coordinator.submit(run={"min_clients": 3, "clients_per_round": 1, "reconnect_timeout": "0.1s"})
    link = Link(coordinator.address)
    away = Serving(Pusher("z", 1), coordinator, link)
    away.says("Joined a run")
    gate = threading.Event()
    others = [Serving(Pusher(name, 1, before_job=lambda job: gate.wait()), coordinator) for name in "ab"]
    coordinator.progress(lambda now: now["phase"] != "join")
    link.refusing = True
    link.cut()
    gate.set()
    coordinator.ended()
    link.refusing = False
    assert away.says("The run has ended.") and all(agent.says("The run has finished.") for agent in others)


def test_a_restarted_agent_takes_over_with_its_finished_work_and_residual(office):
    def model_after(run, meddle):
        coordinator.submit("auto", run={"rounds": 3})
        meddle()
        coordinator.ended(run)
        return exported(coordinator.state, f"runs/{run}").tobytes()

    def lose_power():
        link = Link(coordinator.address)
        worker = Pusher("a", 50_000, before_job=lambda job: job.round == 2 and link.fall_silent())
        first = Serving(worker, coordinator, link)
        until(lambda: len(worker.jobs) == 2 and len(list(first.folder.glob("runs/*/*.v1"))) == 2)
        link.refusing = True
        Serving(successor, coordinator)

    coordinator, successor = office(), Pusher("a", 50_000)
    broken = model_after(1, lose_power)
    assert [job.round for job, _ in successor.jobs] == [3, 3]
    assert broken == model_after(2, lambda: None)


def test_a_second_agent_with_one_credential_replaces_the_first(office):
    coordinator = office()
    with Puppet(coordinator, "a", w(0)) as old:
        old.next_instruction()
        with Puppet(coordinator, "a", w(0)), pytest.raises(LowtideError, match="Another agent has connected"):
            old.job()


@pytest.mark.long
def test_a_task_that_runs_out_of_memory_costs_one_job(office, lowtide, tmp_path):
    (tmp_path / "mine.py").write_text("""
import numpy, torch
from lowtide import Task

def task():
    steps = []

    def step(model, batch, optimizer):
        steps.append(1)
        if len(steps) == 2:
            numpy.ones(2**60, bool)
        if len(steps) == 3:
            torch.ones(2**58)
        return torch.zeros(())

    data = torch.utils.data.TensorDataset(torch.ones(9, 2), torch.zeros(9).long())
    return Task(model=lambda: torch.nn.Linear(2, 2), data=lambda site: data, step=step)
""")
    coordinator = office()
    coordinator.submit(run={"rounds": 4})
    agent = lowtide(
        "agent --name a --join", coordinator.token(region="CAISO_PGE"), task={"entry": "mine.py:task"}
    )
    assert coordinator.ended()["state"] == "finished"
    assert [outcome for *_, outcome in trained(coordinator)] == ["accepted", "failed", "failed", "accepted"]
    assert "MemoryError" in agent.stderr and "allocate" not in coordinator.stderr


def test_a_run_waits_out_redis_and_its_feed_and_says_until_when(office, lowtide, tmp_path):
    coordinator = office()
    with running_redis(tmp_path) as redis, Puppet(coordinator, "a", w(0)) as a:
        start_feed = f"feed bundled --redis {redis.url} --speed 1 --http 0"
        feed = lowtide(start_feed)
        coordinator.submit(run={"rounds": 3, "interval": "0"}, carbon={"source": redis.url})
        a.send(a.job(), w(0))
        job = a.job()
        redis.stop()
        a.send(job, w(1))
        coordinator.waits_for("Cannot reach Redis")
        assert redis.start()
        job = a.job()
        feed.press_ctrl_c()
        feed.ends(130)
        a.send(job, w(1))
        coordinator.waits_for("No carbon feed is publishing")
        redis.stop()
        assert redis.start()
        lowtide(start_feed)
        a.send(a.job(), w(1))
        assert coordinator.ended()["progress"]["round"] == 3

        # Early in the morning, the sun is worth waiting for.
        coordinator.submit(run={"deadline": "20h"}, carbon={"source": redis.url})
        Serving(Pusher("b", 1), coordinator)
        coordinator.waits_for("cleaner power", run=2)
        assert "for cleaner power, until 20" in lowtide("status").ends().stdout


def test_a_full_disk_only_makes_the_coordinator_or_an_agent_wait(office, tmp_path, monkeypatch):
    if not shutil.which("unshare"):
        unavailable("needs unshare, to mount a small disk")
    monkeypatch.setattr(agent_module, "DISK_POLL_S", 0.1)
    script = 'for d in state disk; do mkdir $d; mount -t tmpfs -o size=24m none $d; done; exec "$@"'
    coordinator = office("--state=state", launcher=("unshare", "-rm", "sh", "-c", script, "-", *LAUNCHER))
    inside = Path(f"/proc/{coordinator.process.pid}/root{tmp_path}")
    coordinator.use_state(inside / "state")
    coordinator.home = inside / "disk"

    def fill(job):
        if (disk := {2: "state", 4: "disk"}.get(job.round)) and job.round not in filled:
            filled.add(job.round)
            (inside / disk / "filler").write_bytes(bytes(shutil.disk_usage(inside / disk).free))

    filled = set()
    coordinator.submit(run={"rounds": 6}, aggregation=FEDAVG)
    worker = Pusher("a", 100_000, before_job=fill)
    agent = Serving(worker, coordinator)
    until(lambda: "cannot be written to" in (coordinator.ask("GET", "/status")["trouble"] or ""))
    (inside / "state/filler").unlink()
    agent.says("No space left on device")
    (inside / "disk/filler").unlink()
    assert coordinator.ended()["state"] == "finished"
    # The job that finds the agent's disk full is delivered if it is done, and otherwise declined.
    outcomes = [outcome for *_, outcome in trained(coordinator)]
    assert outcomes[:4] + outcomes[5:] == ["accepted"] * 5 and outcomes[4] in ("accepted", "declined")
    assert (
        len(worker.jobs) == outcomes.count("accepted") + 1
        and exported(coordinator.state, "runs/1").tobytes() == worker.held.tobytes()
    )
