"""A long-lived coordinator, worked through its commands and its REST API."""

import json
import math
import sqlite3
from contextlib import closing

import pytest

from lowtide.errors import LowtideError
from lowtide.tensors import from_safetensors
from tests.commands.links import Pusher, Serving
from tests.commands.puppets import Puppet, exported, ledger
from tests.engine.rig import w


@pytest.mark.long
def test_runs_queue_agents_go_from_one_to_the_next_and_history_stays(office, lowtide, tmp_path):
    coordinator = office()
    assert "Another Lowtide process is using" in lowtide("coordinator --listen 0 --http 0").ends(1).stderr
    assert "none yet" in lowtide("status").ends().stdout
    (tmp_path / "first.safetensors").write_bytes(b"not a model")
    for overrides, why in (
        (["run.round=1"], "Did you mean 'rounds'"),
        (["carbon.source=absent.csv"], "absent.csv"),
        (["run.initial_model=first.safetensors"], "not in the safetensors format"),
    ):
        with pytest.raises(LowtideError, match=why):
            coordinator.ask(
                "POST", "/runs", {"text": (tmp_path / "run.toml").read_text(), "overrides": overrides}
            )
    coordinator.submit(run={"rounds": 2})
    coordinator.submit(carbon={"budget": "1e-9g"})
    coordinator.submit(run={"rounds": 3})
    assert [run["state"] for run in coordinator.ask("GET", "/runs")] == ["running", "queued", "queued"]
    coordinator.kill()

    coordinator, worker = office(), Pusher("a", 100)
    agent = Serving(worker, coordinator)
    assert coordinator.ended(3)["state"] == "finished" and "too small" in coordinator.run(2)["error"]
    agent.says("The run has finished.", 2)
    assert exported(coordinator.state, "runs/3").tobytes() == worker.held.tobytes()
    sizes = [path.stat().st_size for path in (coordinator.state / "runs/3/state/models").iterdir()]
    assert set(sizes) == {400} and len(sizes) <= 2
    assert (
        "too small"
        in lowtide("submit run.toml --wait --set run.min_clients=1 --set carbon.budget=1e-9g").ends(1).stderr
    )
    coordinator.press_ctrl_c()
    coordinator.ends(130)

    office()
    listed = json.loads(lowtide("runs --json").ends().stdout)
    assert [(run["state"], run["progress"]["round"]) for run in listed] == [
        ("finished", 2), ("failed", 0), ("finished", 3), ("failed", 0)
    ]  # fmt: skip
    assert (
        "3/3" in lowtide("runs").ends().stdout and "has already finished" in lowtide("stop 1").ends(1).stderr
    )


def test_pause_amend_export_stop_and_resume(office, lowtide, tmp_path):
    coordinator = office()
    coordinator.submit(run={"rounds": 5}, carbon={"budget": "100 g"}, aggregation={"method": "fedavg"})
    with Puppet(coordinator, "a", w(0), heldout=4) as a:

        def train(accuracy, job=None):
            assert a.send(job or a.job(), w(1), scored_samples=4, scores={"accuracy": accuracy}) == ""

        a.send(a.job(), w(0))
        train(0.1)
        train(0.9)
        job = a.job()
        assert "paused" in lowtide("pause").ends().stdout
        train(0.5, job)
        assert coordinator.waits_for("the operator")["round"] == 3

        assert "only be raised" in lowtide("amend --budget 50g").ends(1).stderr
        assert "no client 'b'" in lowtide("amend --budget 500g --keep b").ends(1).stderr
        assert "of 200 g" in lowtide("amend --budget 0.2kg --keep a").ends().stdout
        assert "the operator decided" in lowtide("agents").ends().stdout
        for option, name, value in (("", "model", 3), ("--best", "best", 1)):
            lowtide(f"export {option}").ends()
            assert from_safetensors((tmp_path / f"{name}.safetensors").read_bytes())["w"] == value
        assert "already there" in lowtide("export").ends(1).stderr
        coordinator.kill()

        coordinator = office()
        assert coordinator.waits_for("the operator")["budget_g"] == 200
        lowtide("resume").ends()
        job = a.job()
        assert "stopped" in lowtide("stop").ends().stdout and not a.next().ended.finished
    assert "Give one" in lowtide("export --best --file ledger.csv").ends(1).stderr
    assert (
        "'statement.csv'" in (wrong := lowtide("export --file nope").ends(1).stderr) and ", not" not in wrong
    )
    lowtide("export --file summary.json").ends()
    assert json.loads((tmp_path / "summary.json").read_text())["best_round"] == 1

    lowtide("resume 1").ends()
    with Puppet(coordinator, "a", w(0), heldout=4) as a:
        assert a.job() == job
        train(0.6, job)
        train(0.7)
        a.send(a.job(), b"", trained_samples=0, scored_samples=4, scores={"accuracy": 0.95})
        assert a.next().ended.finished
    assert coordinator.ended()["progress"]["best_round"] == 5 and exported(coordinator.state, "runs/1") == 5


def test_an_agent_that_a_run_refuses_waits_for_the_next(office):
    coordinator = office()
    coordinator.submit(run={"min_clients": 2})
    with Puppet(coordinator, "a", w(0)):
        coordinator.progress(lambda now: now["clients_online"])
        other = Serving(Pusher("b", 7), coordinator)
        other.says("waits for the next. The model of b is not this run's")
        assert [agent["in_run"] for agent in coordinator.ask("GET", "/agents")] == ["waiting", "refused"]
    coordinator.submit()
    coordinator.ask("POST", "/runs/1/stop")
    assert coordinator.ended(2)["state"] == "finished"


@pytest.mark.long
def test_a_cap_spans_runs_and_restarts_and_pauses_work_until_it_renews(office, lowtide):
    def spent_g():
        return math.fsum(
            float(row["grams"]) for run in (1, 2) for row in ledger(coordinator.state / f"runs/{run}")
        )

    coordinator = office("--cap=40 g/year")
    Serving(Pusher("a", 100), coordinator)
    for rounds in (4, 14):
        coordinator.submit(run={"rounds": rounds, "start": "2021-02-01", "interval": "0"})
    waiting = coordinator.waits_for("the cap of 40 g/year to renew", run=2)
    assert 0 < waiting["round"] < 14 and waiting["waiting_until"].endswith("-01-01T00:00:00Z")
    assert 30 < spent_g() <= 40
    coordinator.kill()

    coordinator = office()
    assert coordinator.waits_for("the cap", run=2)["round"] == waiting["round"]
    assert coordinator.ask("GET", "/status")["cap"]["used_g"] == pytest.approx(spent_g())
    assert "of 40 g this year" in lowtide("status").ends().stdout
    coordinator.kill()

    # A year passes.
    with closing(sqlite3.connect(coordinator.state / "coordinator.db")) as database, database:
        for key, text in database.execute("SELECT key, json FROM records WHERE kind = 'spending'").fetchall():
            earlier = {int(day) - 366 * 86400: grams for day, grams in json.loads(text)["by_day_g"].items()}
            database.execute(
                "UPDATE records SET json = ? WHERE key = ?", (json.dumps({"by_day_g": earlier}), key)
            )
    coordinator = office()
    assert coordinator.ended(2)["progress"]["round"] == 14
    assert spent_g() > 40


@pytest.mark.parametrize("leaves", [False, True])
def test_an_agent_with_the_wrong_task_gains_nothing_by_coming_first(office, leaves):
    coordinator = office()
    coordinator.submit(run={"min_clients": 2})
    with Puppet(coordinator, "wrong", w(0)) as wrong:
        coordinator.progress(lambda now: now["clients_online"])
        Serving(Pusher("a", 7), coordinator)
        coordinator.waits_for("agents to join (1 of 2, and 1 refused)")
        if leaves:
            wrong.close()
            coordinator.waits_for("agents to join (1 of 2)")
        Serving(Pusher("b", 7), coordinator)
        assert coordinator.ended()["state"] == "finished" and exported(coordinator.state, "runs/1").size == 7
