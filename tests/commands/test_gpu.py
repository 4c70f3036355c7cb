"""Each way of training on a real NVIDIA GPU, and its own meter. `make gpu` runs these."""

import json
import shutil
import sys

import pytest

from tests.commands.conftest import LAUNCHER, ROOT
from tests.commands.puppets import ledger

pytestmark = pytest.mark.gpu

REAL_METERS = "env", "-u", "LOWTIDE_SYSFS", *LAUNCHER
NOTEBOOK = """
import torch, lowtide
from tests.test_notebook import TASK
torch.randn(1, device="cuda")
before = torch.cuda.get_rng_state()
results = lowtide.simulate(TASK, run={"rounds": 6}, fleet={"clients": 3, "device": "cuda"})
assert results.score > 0.9 and torch.equal(before, torch.cuda.get_rng_state())
TASK.model().load_state_dict(results.state_dict())
"""


@pytest.mark.parametrize("command", ["simulate --workers 2", "up"])
def test_a_made_up_fleet_learns_and_is_screened(lowtide, command):
    summary = lowtide(
        f"{command} run.toml --out out --json",
        task={"model": "small-resnet"},
        run={"rounds": 15, "clients_per_round": 6},
        training={"epochs": 1},
        fleet={"device": "cuda", "clients": 8, "corrupt": "{clients=1, kind='shift', level=1.0}"},
    ).summary()
    assert summary["accuracy"] > 0.6 and list(summary["excluded"]) == summary["corrupt"]


def test_the_published_probe(lowtide):
    line = "simulate run.toml --out out --json --workers 1"
    summary = lowtide(line, fleet={"device": "auto"}, screening={"method": "gradient-norm"}).summary()
    assert summary["rounds"] == 4 and summary["accuracy"] > 0.3


def test_a_task_of_ones_own(lowtide, tmp_path):
    shutil.copytree(ROOT / "examples/regression", tmp_path / "own")
    lowtide("check own/run.toml", fleet={"device": "cuda"}).ends()
    lowtide("estimate own/run.toml", fleet={"device": "cuda"}).ends()
    summary = lowtide(
        "simulate own/run.toml --out out --json --workers 2", fleet={"device": "cuda"}
    ).summary()
    assert summary["score"]["metrics"]["error_kw"] < 0.8


def test_a_notebook_that_has_already_used_cuda(lowtide):
    lowtide("-c", NOTEBOOK, launcher=[sys.executable]).ends()


def test_agents_take_the_gpu_and_its_meter_unasked(lowtide, office, tmp_path):
    coordinator = office()
    for index in range(2):
        line = f"agent --name site-{index} --index {index} --join"
        agent = lowtide(line, coordinator.token(region="barn"), launcher=REAL_METERS)
        agent.says("on cuda, with energy measured by the NVML")
    checked = json.loads(lowtide("doctor --name site-1 --json", launcher=REAL_METERS).ends().stdout)
    assert {one["state"] for one in checked} == {"ok"}
    text = '[task]\n[carbon]\nbudget = "50%"\nfixed = { barn = 400 }'
    coordinator.submit("auto", text=text, run={"rounds": 6, "min_clients": 2}, training={"epochs": 10})
    run = coordinator.ended()
    summary = json.loads((tmp_path / run["folder"] / "summary.json").read_text())
    assert run["state"] == "finished" and summary["accuracy"] > 0.6
    assert 0.5 < summary["carbon_g"] / summary["budget_g"] <= 1
    jobs = [job for job in ledger(tmp_path / run["folder"]) if job["kind"] == "train"]
    assert "measured" in {job["energy_kind"] for job in jobs}
