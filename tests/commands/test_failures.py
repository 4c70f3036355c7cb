"""Each failure gives a short message that names its cause, a non-zero exit, and leaves no process."""

import socket

import pytest

from lowtide import invitation
from lowtide.wire import coordinator_pb2 as pb
from tests.commands.conftest import until

JOIN = invitation.write(pb.Invitation(address="127.0.0.1:0"))

TASK = """
import os, time, torch
from lowtide import Task

def task(fault: str):
    def step(model, batch, optimizer):
        if fault == "raises":
            raise ValueError("no such column")
        if fault == "crashes":
            os._exit(9)
        print("training", flush=True)
        time.sleep(1000)

    data = torch.utils.data.TensorDataset(torch.ones(9, 2), torch.zeros(9).long())
    return Task(model=lambda: torch.nn.Linear(2, 2), data=lambda site: data, step=step)
"""


def error_of(command):
    last = command.ends(1).stderr.splitlines()[-1]
    assert last.startswith("Error: ") and len(last) < 400
    return last


@pytest.fixture
def faulty(tmp_path):
    (tmp_path / "mine.py").write_text(TASK)
    return lambda fault: {"task": {"entry": "mine.py:task", "fault": fault}}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("up absent.toml --out out", "absent.toml: No such file"),
        ("up run.toml --out out --set run.round=3", "Did you mean 'rounds'?"),
        ("up run.toml --out out --set task.data=absent.npz", "no file or folder"),
        ("simulate run.toml --out out --set task.modle=resnet12", "Did you mean 'model'?"),
        ("up run.toml --out out --set carbon.budget=1e-9g", "too small to train at all"),
        ("coordinator run.toml --out run.toml --listen 0", "run.toml"),
        ("coordinator run.toml", "both a run file and --out"),
        ("coordinator --listen 0 --http 0 --cap 50kg", "--cap: '50kg' is not a cap such as"),
        ("status", "No coordinator is running"),
        ("agent run.toml --region CAISO_PGE", "is not enrolled"),
        ("agent --join lowtide1-AAAAAAAA", "cut short or altered"),
        (f"agent --join {JOIN}", "--region is missing"),
        (f"agent --join {JOIN} --region CAISO_PGE --profile pi", "--profile: there is no profile 'pi'"),
        ("agent run.toml --index 4", "--index must be below fleet.clients"),
        ("feed absent.csv", "absent.csv"),
        ("feed bundled --start soon", "--start: 'soon' is not a time"),
    ],
)
def test_wrong_input(lowtide, line, cause):
    assert cause in error_of(lowtide(line))


@pytest.mark.parametrize(
    "line", ["up --http 0 --listen", "coordinator --http 0 --listen", "coordinator --listen 0 --http"]
)
def test_a_taken_port(lowtide, line):
    # gRPC would share a port that is open to reuse, unless told not to.
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as taken:
        port = taken.getsockname()[1]
        assert f"{port}: address already in use" in error_of(lowtide(f"{line} {port} run.toml --out out"))


@pytest.mark.long
def test_a_task_that_does_not_import_can_be_mended_in_place(lowtide, tmp_path):
    (tmp_path / "mine.py").write_text("import torch\ntorch.nope\n")
    error = error_of(lowtide("up run.toml --out out", task={"entry": "mine.py:task"}))
    assert "AttributeError" in error and "mine.py, line 2" in error
    assert lowtide("simulate run.toml --out out --json", run={"rounds": 1}).summary()["finished"]


@pytest.mark.parametrize("command", ["up", "simulate"])
def test_a_task_that_raises_in_training(lowtide, faulty, tmp_path, command):
    run = lowtide(f"{command} run.toml --out out", **faulty("raises"))
    assert "every client" in error_of(run)
    assert "ValueError: no such column" in run.stderr and "mine.py, line 8" in run.stderr
    assert not any(b"no such column" in path.read_bytes() for path in (tmp_path / "out").rglob("*.*"))


@pytest.mark.parametrize("command", ["up", "simulate"])
def test_a_task_that_kills_its_process(lowtide, faulty, command):
    assert "died" in error_of(lowtide(f"{command} run.toml --out out", **faulty("crashes")))


@pytest.mark.parametrize("command", ["up", "simulate"])
def test_ctrl_c_does_not_wait_for_training(lowtide, faulty, command):
    run = lowtide(f"{command} run.toml --out out", **faulty("hangs"))
    run.says("training")
    run.press_ctrl_c()
    assert "Stopped." in run.ends(130).stderr


def test_a_killed_simulator_takes_its_pool_along(lowtide, faulty):
    run = lowtide("simulate run.toml --out out --workers 2", **faulty("hangs"))
    run.says("training")
    assert len(run.processes()) == 3
    run.process.kill()
    until(lambda: not run.processes())
