"""From an empty folder: `init`, `check`, and a first real fleet."""

import json
import os
import re
import shutil
import subprocess

import pytest
import torch

from lowtide import plugins
from tests.commands.conftest import LAUNCHER
from tests.conftest import unavailable


@pytest.fixture
def project(lowtide, tmp_path):
    (tmp_path / "run.toml").unlink()
    lowtide("init").ends()
    return tmp_path


def test_init_writes_a_task_that_checks_and_overwrites_nothing(lowtide, project):
    found = json.loads(lowtide("check --json").ends().stdout)
    assert [one["check"] for one in found] == ["load", "train", "probe", "encode", "evaluate"]
    (project / "run.toml").unlink()
    assert "already there" in lowtide("init").ends(1).stderr and not (project / "run.toml").exists()


@pytest.mark.parametrize(
    ("old", "new", "stage", "words"),
    [
        (
            "points.norm(",
            "points.nrom(",
            "load",
            r"AttributeError.*task.py, line 20\)\n +20 \| return Tensor",
        ),
        (
            "Linear(64, 2)",
            "Linear(63, 2)",
            "load",
            r"shapes cannot.*\n +its model is at .*task.py, line 12: def",
        ),
        ("data=data", "data=data, step=lambda *_: 1.0", "encode", "changed no parameter"),
    ],
)
def test_check_points_at_what_fails(lowtide, project, old, new, stage, words):
    (task := project / "task.py").write_text(task.read_text().replace(old, new))
    last = json.loads(lowtide("check --json").ends(1).stdout)[-1]
    assert (last["check"], last["state"]) == (stage, "failed") and re.search(words, last["text"]), last


@pytest.fixture
def hosts():
    """Launchers for a hub at 10.77.0.1 and for two sites, each in a network namespace of its own."""
    names = [f"lowtide{os.getpid()}{role}" for role in ("hub", "a", "b")]
    if (
        not shutil.which("ip")
        or subprocess.run(["ip", "netns", "add", names[0]], capture_output=True).returncode
    ):
        unavailable("needs root, for network namespaces")
    lines = [
        f"-n {names[0]} {line}" for line in ("link add lan type bridge", "addr add 10.77.0.1/24 dev lan")
    ]
    lines += [f"-n {names[0]} link set {device} up" for device in ("lo", "lan")]
    for number, name in enumerate(names[1:], 2):
        lines += [f"netns add {name}", f"-n {name} link add eth0 type veth peer v{number} netns {names[0]}"]
        lines += [f"-n {names[0]} link set v{number} master lan up", f"-n {name} link set eth0 up"]
        lines += [f"-n {name} addr add 10.77.0.{number}/24 dev eth0"]
    try:
        for line in lines:
            subprocess.run(["ip", *line.split()], check=True)
        yield [("ip", "netns", "exec", name, *LAUNCHER) for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name])


@pytest.mark.long
def test_six_commands_from_init_to_a_model_of_two_distant_agents(lowtide, project, hosts):
    hub, *sites = hosts
    (task := project / "task.py").write_text(
        task.read_text().replace("(2, 64)", "(2, 64).requires_grad_(False)")
    )
    lowtide("coordinator --advertise 10.77.0.1", launcher=hub).says("Coordinator at")
    join = lowtide("token --region CAISO_PGE", launcher=hub).ends().stdout.strip()
    for name, site in zip("ab", sites, strict=True):
        lowtide(f"agent --name {name} --join {join}", launcher=site)
    progress = lowtide("submit run.toml --wait --json", launcher=hub).summary()["progress"]
    assert progress["score"]["clients"] == 2 and progress["score"]["metrics"]["accuracy"] > 0.9

    assert "2 frozen tensors" in lowtide("export", launcher=hub).ends().stderr
    lowtide("export --out model.pt --task run.toml", launcher=hub).ends()
    model = plugins.find("task.py:model", key="", builtin={}, base=project)()
    model.load_state_dict(torch.load(project / "model.pt"))
    assert model(torch.tensor([[0.0, 0.0], [2.0, 2.0]])).argmax(1).tolist() == [0, 1]
