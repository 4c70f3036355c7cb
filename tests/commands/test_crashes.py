"""kill -9 at every line that saves anything, and at random. Then hundreds of rounds and reconnections."""

import json
import math
import random
import signal
import time
from contextlib import suppress

import httpx
import numpy as np
import psutil
import pytest

from lowtide import invitation, seeds
from lowtide_agent import enrolment
from lowtide_cli.asking import Coordinator, Unreachable
from tests.commands import lives
from tests.commands.conftest import PATIENCE_S, SMALL_RUN, until
from tests.commands.links import JOB_J, Link, Pusher, Serving
from tests.commands.puppets import exported, ledger
from tests.engine.rig import write_trace
from tests.redis_server import free_port, running_redis


@pytest.fixture
def fork():
    with lives.nursery() as start:
        yield start


def ask(folder, *request):
    def once():
        with suppress(Unreachable):
            return Coordinator(folder / "state").ask(*request)

    return until(once)


def enrolled(folder, names):
    invited = invitation.read(ask(folder, "POST", "/tokens", {})["join"])
    return {name: (folder / name, enrolment.enrol(folder / name, name, invited), name) for name in names}


def moved(before, now):
    rounds = [(run["progress"] or {}).get("round") for run in (before, now)]
    return now["state"] != "running" or rounds[0] != rounds[1]


def coordinator_line():
    return ["coordinator", "--state=state", f"--listen={free_port()}", "--http=0"]


@pytest.mark.long
def test_a_kill_at_each_line_of_saving_changes_nothing(fork, tmp_path):
    def outputs(folder, graves):
        folder.mkdir()
        line = coordinator_line()
        coordinator = fork(lives.command, folder, line)
        agents = enrolled(folder, "abc")
        overrides = ["run.rounds=70", "run.min_clients=3", "run.clients_per_round=2"]
        overrides += [f"carbon.source={tmp_path / 'grid.csv'}"]  # Each life reads it, so it is short.
        ask(folder, "POST", "/runs", {"text": SMALL_RUN, "overrides": overrides})
        coordinator.kill()
        coordinator.join()
        for about in agents.values():
            fork(lives.agent, *about, 40_000, None)

        def finished():
            with suppress(Unreachable):
                return Coordinator(folder / "state").ask("GET", "/runs/1")["state"] != "running"

        while True:
            coordinator = fork(lives.command, folder, line, graves)
            if until(lambda alive=coordinator.is_alive: finished() or (not alive() and "dead")) != "dead":
                break
            assert coordinator.exitcode == -signal.SIGKILL, (folder / "log").read_text()[-2000:]
        names = "model.safetensors", "best.safetensors", "ledger.csv", "rounds.jsonl", "summary.json"
        return {name: (folder / "state/runs/1" / name).read_bytes() for name in names}

    write_trace(tmp_path, {"CAISO_PGE": lambda hour: 200 + 10 * (hour % 24)})
    (graves := tmp_path / "graves").touch()
    assert outputs(tmp_path / "broken", graves) == outputs(tmp_path / "whole", None)
    places = [place.split(":")[1] for place in graves.read_text().split()]
    assert {"save_commit", "overwrite", "move", "copy_start", "_tidy", "extend_logs"} <= set(places)
    print(f"{len(places)} kills")


@pytest.mark.long
def test_a_hundred_kills_at_random_lose_nothing_and_count_nothing_twice(fork, tmp_path):
    rng, line, out = random.Random(0), [*coordinator_line(), "--cap=1 t/year"], tmp_path / "state/runs/1"
    with running_redis(tmp_path) as redis:
        starters = {"coordinator": lambda: fork(lives.command, tmp_path, line)}
        running = {"coordinator": starters["coordinator"]()}
        for name, about in enrolled(tmp_path, "abcd").items():
            starters[name] = lambda about=about: fork(lives.agent, *about, 40_000, "slow")
            running[name] = starters[name]()
        write_trace(tmp_path, {"CAISO_PGE": lambda hour: 200})
        feed = ["feed", "grid.csv", f"--redis={redis.url}", "--speed=1", "--http=0"]
        fork(lives.command, tmp_path, feed)
        overrides = [
            *("run.rounds=9999", "run.min_clients=4", "run.interval=0", "run.reconnect_timeout=0.3s"),
            *(f"carbon.source={redis.url}", "carbon.budget=2500 g", "selection.policy=random"),
            *("aggregation.method=fedavg", "compression.method=off"),
        ]
        ask(tmp_path, "POST", "/runs", {"text": SMALL_RUN, "overrides": overrides})
        until(lambda: (ask(tmp_path, "GET", "/runs/1")["progress"] or {}).get("round"))

        seen = set()
        for _ in range(100):
            time.sleep(rng.uniform(0, 0.5))
            seen |= set((out / "rounds.jsonl").read_text().split("\n")[:-1])
            victim = rng.choice(["coordinator", "coordinator", "redis", *"abcd"])
            if victim == "redis":
                redis.stop()
                assert redis.start()
            else:
                assert running[victim].is_alive(), (tmp_path / "log").read_text()[-2000:]
                running[victim].kill()
                running[victim].join()
                running[victim] = starters[victim]()
        assert len(seen) > 10 and not (out / "summary.json").exists()
        while (before := ask(tmp_path, "GET", "/runs/1"))["state"] == "running":  # As long as it moves.
            until(lambda before=before: time.sleep(0.5) or moved(before, ask(tmp_path, "GET", "/runs/1")))
        capped_g = ask(tmp_path, "GET", "/status")["cap"]["used_g"]

    summary, rows = json.loads((out / "summary.json").read_text()), ledger(out)
    assert (summary["finished"], summary["ended_by"]) == (True, "budget")
    assert seen <= set((out / "rounds.jsonl").read_text().splitlines())
    assert [int(row["job"]) for row in rows] == list(range(1, len(rows) + 1))
    assert math.fsum(float(row["grams"]) for row in rows) == summary["carbon_g"] == pytest.approx(capped_g)
    assert 2450 < summary["carbon_g"] <= 2500
    model, used = (
        np.zeros(40_000),
        [row for row in rows if (row["kind"], row["outcome"]) == ("train", "accepted")],
    )
    for row in used:
        assert float(row["energy_j"]) == JOB_J
        rng = np.random.default_rng(seeds.derive(0, "train", int(row["round"]), row["client"]))
        model += rng.standard_normal(40_000, np.float32) / sum(
            other["round"] == row["round"] for other in used
        )
    assert np.allclose(exported(tmp_path, "state/runs/1"), model, atol=1e-3)
    print(f"{len(seen)} rounds under fire, of {summary['rounds']}; {summary['unused_jobs']} jobs lost")


@pytest.mark.long
def test_a_job_that_keeps_killing_its_agent_is_given_up(fork, office):
    coordinator = office()
    coordinator.submit(run={"rounds": 3})
    about = (*coordinator.enrol("a"), "a", 10, "dies")
    for _ in range(3):
        (agent := fork(lives.agent, *about)).join(PATIENCE_S)
        assert agent.exitcode == -signal.SIGKILL
    fork(lives.agent, *about)
    coordinator.ended()
    rows = [row for row in ledger(coordinator.state / "runs/1") if row["kind"] == "train"]
    assert [row["outcome"] for row in rows] == ["accepted", "failed", "accepted"]


@pytest.mark.long
def test_memory_disk_handles_and_metrics_level_off(office):
    def measure():
        process, folder = psutil.Process(coordinator.process.pid), coordinator.state / "runs/1/state"
        kept = [
            path
            for path in (*folder.glob("*/*"), *(coordinator.home / "agents").rglob("*"))
            if path.is_file()
        ]
        return {
            "memory": process.memory_info().rss,
            "handles": process.num_fds() + process.num_threads(),
            "files": len(kept),
            "bytes": sum(path.stat().st_size for path in kept),
            "series": len(httpx.get(f"{coordinator.url}/metrics", trust_env=False).text.splitlines()),
        }

    def meddle(job):
        if job.round % 2:
            links[job.client].cut()
        if job.round in (200, 600) and job.kind == "train":
            coordinator.ask("POST", "/runs/1/pause")

    coordinator, found = office(), []
    links = {name: Link(coordinator.address) for name in "abcdef"}
    coordinator.submit("auto", run={"rounds": 9999, "min_clients": 6, "clients_per_round": 2})
    for name, link in links.items():
        Serving(Pusher(name, 50_000, before_job=meddle), coordinator, link)
    for rounds in (200, 400, 600):
        coordinator.progress(lambda now, rounds=rounds: now["round"] >= rounds)
        if rounds != 400:
            found.append(measure())
            coordinator.ask("POST", "/runs/1/resume")
    early, late = found
    assert sum(len(link.carried) for link in links.values()) > 500
    for name, slack in {"memory": 1.05, "handles": 1.3, "files": 1.1, "bytes": 1.1, "series": 1}.items():
        assert late[name] <= slack * early[name], found
