"""An agent with nothing but aarch64 wheels, beside one on this machine's own architecture."""

import os
import shlex

import pytest

from tests.commands import conftest
from tests.commands.conftest import ROOT
from tests.commands.puppets import ledger
from tests.conftest import unavailable

PACKAGES = "src", "cli", "services/client-agent"
MAIN = "import os; os.write(2, os.uname().machine.encode()); from lowtide_cli.__main__ import main; main()"


@pytest.mark.arm
def test_an_arm_agent_keeps_the_same_model_as_its_coordinator(lowtide, office, tmp_path, monkeypatch):
    if not (python := os.environ.get("ARM_PYTHON")):
        unavailable("needs ARM_PYTHON, a command that runs an arm64 Python 3.11")
    monkeypatch.setattr(conftest, "PATIENCE_S", 600)
    path = os.pathsep.join([os.environ["ARM_WHEELS"], *(str(ROOT / package) for package in PACKAGES)])
    coordinator = office()
    join, launcher = (
        coordinator.token(region="CAISO_PGE"),
        ["env", f"PYTHONPATH={path}", *shlex.split(python), "-c", MAIN],
    )
    arm = lowtide("agent --index 0 --join", join, launcher=launcher)
    lowtide("agent --index 1 --join", join)
    arm.says("aarch64(.*\n)+Connected")
    coordinator.submit("auto", run={"rounds": 3, "min_clients": 2}, training={"epochs": 0.05})
    run = coordinator.ended()
    rows = [row for row in ledger(tmp_path / run["folder"]) if row["client"] == "client-00"]
    assert run["state"] == "finished" and {row["outcome"] for row in rows} == {"accepted"}
    # Had it decoded a broadcast differently, the hash would have made it fetch a whole model.
    later = [int(row["bytes_down"]) for row in rows if row["round"] in "23"]
    assert (
        len(later) == 3
        and 0 < max(later) < (tmp_path / run["folder"] / "model.safetensors").stat().st_size / 4
    )
