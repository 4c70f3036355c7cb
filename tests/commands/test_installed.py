"""Lowtide as a user installs it: with no PyTorch, with it, and beside other libraries."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from lowtide.tensors import from_safetensors
from tests.commands.conftest import ROOT, Office

NUMPY_CLIENT = """
import numpy as np
from flwr.client import NumPyClient

class Client(NumPyClient):
    def __init__(self, rate):
        self.x, self.rate, self.fits = np.random.default_rng(0).normal(size=(50, 3)), rate, 0

    def get_parameters(self, config):
        return [np.zeros((3, 1)), np.zeros((), np.int64)]

    def fit(self, parameters, config):
        assert config["server_round"] == max(self.fits, 1), "it has lost count of its rounds"
        self.fits += 1
        parameters[0] -= self.rate * self.x.T @ (self.x @ (parameters[0] - 1)) / 50
        return parameters, 50, {}

    def evaluate(self, parameters, config):
        return float(np.square(parameters[0] - 1).mean()), 5, {}
"""


def lend_torch(packages):
    """Unpacking its CUDA build again would take minutes, and 6 GB."""
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if re.match(r"torch|triton|cuda|nvidia(?!_ml_py)", path.name):
            (packages / path.name).symlink_to(path)


@pytest.mark.long
def test_from_a_wheel_and_from_git(lowtide, tmp_path, redis_url):
    """One test, since each step adds to the same environment."""
    binaries = tmp_path / "venv/bin"
    own = "env", "-u", "PYTHONPATH", f"HF_HOME={os.environ.get('HF_HOME', tmp_path / 'hub')}"
    launcher = *own, binaries / "lowtide"

    def pip(*arguments):
        command = sys.executable, "-m", "pip", "--python", binaries / "python", *arguments, "--quiet"
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]

    def run(line, **sections):
        return lowtide(line, launcher=launcher, **sections)

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    pip("wheel", "--no-deps", ROOT)
    wheel = next(tmp_path.glob("lowtide-*.whl"))
    pip("install", "--no-compile", wheel)
    assert re.search(r"venv/bin/python\S* -m pip install torch", run("demo").ends(1).stderr)
    run(f"feed bundled --redis {redis_url} --http 0").says("Publishing")
    coordinator = Office(run("coordinator --listen 0 --http 0"))
    coordinator.submit(carbon={"source": redis_url})
    coordinator.waits_for("agents to join")
    coordinator.kill()

    lend_torch(next(tmp_path.glob("venv/lib/python*/site-packages")))
    pip("install", "--no-compile", f"{wheel}[torch]")
    assert run("demo --json", run={"rounds": 6}).summary()["accuracy"] > 0.6

    pip("uninstall", "--yes", "lowtide")
    pip("install", "--no-compile", f"lowtide[torch] @ git+file://localhost{ROOT}", "flwr==1.47.0", "peft")
    assert run("demo --json", run={"rounds": 6}).summary()["accuracy"] > 0.6

    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    flower = run("up examples/flower/run.toml --out flower --json").summary()
    assert flower["accuracy"] > 0.9 and flower["carbon_g"] <= flower["budget_g"]
    assert "cannot be audited" in flower["clients"][0]["reason"]
    assert from_safetensors((tmp_path / "flower/model.safetensors").read_bytes())["1.running_var"].min() > 0
    refused = json.loads(
        run("check examples/flower/run.toml --json", task={"entry": "client.py:app"}).ends(1).stdout
    )
    assert "the client_fn" in refused[0]["text"]

    (tmp_path / "plain.py").write_text(NUMPY_CLIENT)
    task, rounds = {"entry": "plain.py:Client", "rate": 0.3}, {"rounds": 20, "clients_per_round": 4}
    plain = run("simulate run.toml --out plain --json", task=task, run=rounds).summary()
    assert plain["score"]["metrics"]["loss"] < 0.01 and plain["unused_jobs"] == 0

    lora = run(
        "simulate examples/lora/run.toml --out lora --json", run={"score_initial_model": "true", "rounds": 2}
    ).summary()
    assert lora["contest"]["after"] < lora["contest"]["before"] - 0.5 and lora["bytes_up"] < 2e6
    assert all(
        "lora_" in name for name in from_safetensors((tmp_path / "lora/model.safetensors").read_bytes())
    )
