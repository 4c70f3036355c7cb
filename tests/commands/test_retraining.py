"""Agents that outlive runs, schedules and promotion, on real processes."""

import pytest

from lowtide.tensors import from_safetensors
from tests.commands.conftest import until

TASK = """
import torch
from torch.utils.data import TensorDataset
from lowtide import Metric, Task

def data(site):
    from readings import count, sign
    x = torch.stack([torch.arange(count).sin(), torch.arange(count).cos()], 1)
    y = (x[:, 0] > 0).long()
    return TensorDataset(x, y if sign > 0 else 1 - y), TensorDataset(x[:50] * 0.9, y[:50])

loss = Metric("loss", torch.nn.CrossEntropyLoss(), higher_is_better=False)
task = Task(model=lambda: torch.nn.Linear(2, 2), data=data, metrics=[loss])
"""
RUN = '[task]\nentry = "task.py:task"\n[run]\nrounds = 3\nmin_clients = 1\n[carbon]\nsource = "bundled"'


@pytest.mark.long
def test_a_schedule_takes_new_data_and_promotes_only_a_better_model(office, lowtide, tmp_path):
    (tmp_path / "readings.py").write_text("count, sign = map(int, open('data.txt').read().split())")
    for name, text in {"task.py": TASK, "run.toml": RUN, "data.txt": "100 1"}.items():
        (tmp_path / name).write_text(text)
    coordinator = office()
    agent = lowtide("agent --name a --region CAISO_PGE --join", coordinator.token())
    agent.says("Connected")

    def next_run(number, data):
        (tmp_path / "data.txt").write_text(data)
        coordinator.ask("POST", f"/runs/{number}/resume")
        return coordinator.ended(number)

    (tmp_path / "data.txt").write_text("200 1")
    first = lowtide("submit run.toml --every 7d --from best --wait --json").summary()
    assert (
        first["promotion"].startswith("Promoted") and coordinator.ask("GET", "/agents")[0]["samples"] == 200
    )
    assert f"run 2, {tmp_path.name}, at " in lowtide("status").ends().stdout

    second = next_run(2, "400 1")
    assert second["promotion"].startswith("Promoted: from run 1")
    assert second["progress"]["contest"]["before"] == first["progress"]["score"]["metrics"]["loss"]
    assert coordinator.ask("GET", "/agents")[0]["samples"] == 400

    coordinator.kill()
    coordinator = office()
    assert next_run(3, "400 -1")["promotion"].startswith("Not promoted: from run 2")
    (tmp_path / "data.txt").write_text("half written")
    coordinator.ask("POST", "/runs/4/resume")
    agent.says("ValueError.* It keeps trying")
    (tmp_path / "data.txt").write_text("400 -1")
    assert coordinator.ended(4)["promotion"].startswith("Not promoted: from run 2")
    lowtide("export --promoted").ends()
    exported, best = tmp_path / "model.safetensors", coordinator.state / "runs/2/model.safetensors"
    assert exported.read_bytes() == best.read_bytes() and from_safetensors(best.read_bytes())

    assert "Run 5 is scheduled" in lowtide("stop").ends(1).stderr
    lowtide("stop 5").ends()
    assert coordinator.ask("GET", "/status")["scheduled"] is None

    lowtide("submit run.toml --name quick --every 1s").ends()
    until(lambda: [run["state"] for run in coordinator.ask("GET", "/runs")[5:8]] == ["finished"] * 3)
