"""Whole runs through the command line."""

import csv
import json
import math
import os
import signal

import httpx
import numpy as np
import pytest
import safetensors.torch
import torch

from lowtide.tasks.images import BUNDLED
from lowtide.tasks.images.models import SmallCNN
from tests.commands.conftest import ROOT, until

# Everything that could make two runs differ: audits, a binding budget, waits, memory, residuals, BatchNorm,
# batteries and dropouts.
INTRICATE = {
    "task": {"model": "small-resnet", "data": "few.npz"},
    "run": {"rounds": 12, "clients_per_round": 5, "deadline": "20h"},
    "training": {"epochs": 1},
    "carbon": {"budget": "70%"},
    "fleet": {"clients": 6, "corrupt.clients": 1, "solar.clients": 1, "dropout": 0.1},
}


@pytest.fixture
def intricate(tmp_path):
    with np.load(BUNDLED) as data:
        np.savez(tmp_path / "few.npz", x=data["x_train"][:300, ::2, ::2], y=data["y_train"][:300])
    return INTRICATE


def outputs(folder):
    return [
        (folder / name).read_bytes()
        for name in ("model.safetensors", "ledger.csv", "rounds.jsonl", "summary.json")
    ]


@pytest.mark.long
def test_the_demo_learns_within_its_budget_across_agent_processes(lowtide, tmp_path):
    demo = lowtide("demo")
    demo.says("round  2/48")
    assert len(demo.processes()) == 1 + 8
    out = tmp_path / "runs/demo-1"
    assert str(out / "report.html") in demo.ends().stdout
    summary = json.loads((out / "summary.json").read_text())
    assert summary["accuracy"] >= 0.75 and 0.8 < summary["carbon_g"] / summary["budget_g"] <= 1
    assert summary["dense_bytes_up"] > 22 * summary["bytes_up"]
    assert summary["dense_bytes_down"] > 11 * summary["bytes_down"]
    predicted = lowtide("estimate --json", ROOT / "cli/lowtide_cli/demo.toml").summary()
    for key in ("bytes_up", "bytes_down", "energy_j", "carbon_g"):
        assert predicted[key] == pytest.approx(summary[key], rel=0.15)
    assert len((out / "rounds.jsonl").read_text().splitlines()) == summary["rounds"] == 48
    rows = list(csv.DictReader((out / "ledger.csv").read_text().splitlines()))
    assert math.fsum(float(row["grams"]) for row in rows) == summary["carbon_g"]
    assert all(float(row["energy_j"]) > 0 and float(row["grams"]) <= float(row["reserved_g"]) for row in rows)

    model = SmallCNN(1, 10)
    model.load_state_dict(safetensors.torch.load_file(out / "model.safetensors"))
    with np.load(BUNDLED) as data, torch.no_grad():
        guesses = model(torch.from_numpy(data["x_test"])[:, None] / 255).argmax(1).numpy()
        assert (guesses == data["y_test"]).mean() == pytest.approx(summary["accuracy"], abs=0.001)


def test_an_estimate_gives_the_time_at_a_bandwidth(lowtide):
    predicted = lowtide("estimate run.toml --bandwidth 2mbit --json").summary()
    shared_s = 8 * (predicted["bytes_up"] + predicted["bytes_down"]) / 2e6
    assert predicted["shared_transfer_s"] == pytest.approx(shared_s)
    assert shared_s / 4 < predicted["transfer_s"] < shared_s


@pytest.mark.long
def test_up_and_simulate_give_the_same_bytes(lowtide, tmp_path, intricate):
    summary = lowtide("up run.toml --out a --json", **intricate).summary()
    lowtide("simulate run.toml --out b --workers 3", **intricate).ends()
    assert outputs(tmp_path / "a") == outputs(tmp_path / "b")
    assert (summary["rounds"], summary["excluded"]) == (12, summary["corrupt"]) and summary["unused_jobs"]


@pytest.mark.long
def test_the_published_methods_repeat_too(lowtide, tmp_path):
    methods = {
        "carbon": {"budget": "90%"},
        "screening": {"method": "gradient-norm", "probe_samples": 8, "probe_epochs": 0.1},
        "selection": {"policy": "oort-budget"},
        "aggregation": {"method": "fedsag"},
    }
    for line in ("up run.toml --out a", "simulate run.toml --out b"):
        lowtide(line, **methods).ends()
    assert outputs(tmp_path / "a") == outputs(tmp_path / "b")


@pytest.mark.long
def test_a_run_that_is_stopped_and_killed_resumes_to_the_same_bytes(lowtide, tmp_path, intricate):
    lowtide("simulate run.toml --out whole --workers 1", **intricate).ends()

    first = lowtide("up run.toml --out broken", **intricate)
    first.says("round  2/")
    first.press_ctrl_c()
    assert "To resume" in first.ends(130).stderr
    assert not json.loads((tmp_path / "broken/summary.json").read_text())["finished"]

    second = lowtide("up run.toml --out broken", **intricate)
    second.says(r"Resuming(.*\n)+round .*\nround ")
    os.killpg(second.process.pid, signal.SIGKILL)
    until(lambda: not second.processes())

    def contents():
        """SQLite folds its log into the database on opening, so that is judged by the resumed run."""
        found = (path for path in (tmp_path / "broken").rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in found if not path.name.startswith("run.db")}

    before, other = contents(), lowtide("up run.toml --out broken --set run.seed=1", **intricate)
    assert "holds a run with other settings (run.seed)" in other.ends(1).stderr and contents() == before

    lowtide("up run.toml --out broken", **intricate).ends()
    assert outputs(tmp_path / "broken") == outputs(tmp_path / "whole")
    assert "already finished" in lowtide("up run.toml --out broken", **intricate).ends().stderr
    assert outputs(tmp_path / "broken") == outputs(tmp_path / "whole")


@pytest.mark.long
def test_simulate_trains_thirty_clients_on_real_images_and_grids(lowtide, shared_data):
    files = {
        "task": {"data": shared_data / "cifar10-subset.npz"},
        "carbon": {"source": shared_data / "us-grid-2021.csv.gz"},
    }
    summary = lowtide(
        "simulate --out out --json", ROOT / "examples/cifar10.toml", run={"rounds": 40}, **files
    ).summary()
    assert len({client["region"] for client in summary["clients"]}) == 30
    assert (summary["score"]["samples"], summary["excluded"]) == (3000, summary["corrupt"])
    assert summary["accuracy"] > 0.3 and summary["carbon_g"] <= summary["budget_g"]


@pytest.mark.long
def test_the_three_services_complete_a_run_through_redis(lowtide, office, redis_url, tmp_path):
    options = {"carbon": {"source": redis_url, "budget": "80%"}, "run": {"min_clients": 2}}
    coordinator = office("run.toml", "--out=out", "--json", **options)
    join = lowtide("token --region CAISO_PGE").ends().stdout
    first = lowtide("agent run.toml --index 0 --join", join)
    first.says("waits for its carbon feed")
    coordinator.waits_for("No carbon feed is publishing")
    feed = lowtide(f"feed bundled --redis {redis_url} --speed 20000 --start 2021-04-01 --http 0")
    coordinator.says(r"agents to join \(1 of 2\)")

    assert "for agents to join (1 of 2)" in lowtide("status").ends().stdout
    assert (
        'lowtide_clients{state="online"} 1.0' in httpx.get(f"{coordinator.url}/metrics", trust_env=False).text
    )
    assert "libtorch" not in "".join(m.path for c in (coordinator, feed) for m in memory_maps(c))

    second = lowtide("agent --index 1 --region CAISO_SCE --name =b --profile raspberry-pi-4 --join", join)
    summary = coordinator.summary()
    assert (summary["rounds"], summary["finished"], summary["corrupt"]) == (4, True, None)
    assert summary["accuracy"] > 0.3 and summary["carbon_g"] <= summary["budget_g"]
    assert summary["intensity_kinds"] == ["replayed, marginal, direct"]
    times = [
        np.datetime64(json.loads(line)["time"][:-1])
        for line in (tmp_path / "out/rounds.jsonl").read_text().splitlines()
    ]
    assert min(np.diff(times)) >= np.timedelta64(3599, "s") and times[0] >= np.datetime64("2021-04-01")
    for agent in (first, second):
        assert "The run has finished." in agent.ends().stderr
    assert {path.name for path in tmp_path.glob(".local/state/lowtide/agents/*/**/*") if path.is_file()} == {
        "lowtide.lock",
        "seed",
        "attempts",
        "credential.json",
        "options.json",
    }
    os.kill(feed.process.pid, signal.SIGTERM)
    feed.ends(130)


def memory_maps(command):
    (process,) = command.processes()
    return process.memory_maps() if hasattr(process, "memory_maps") else []
