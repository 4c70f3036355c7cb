"""`lowtide.simulate`, and what a run can be asked to stop at or to report to."""

import socket
import struct
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import lowtide


def data(site):
    x = torch.randn(300, 4, generator=torch.Generator().manual_seed(site.index))
    return TensorDataset(x, (x[:, 0] > 0).long())


REGRESSION = Path(__file__).parents[1] / "examples/regression/run.toml"
TASK = lowtide.Task(model=lambda: nn.Linear(4, 2), data=data)


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda **options: lowtide.simulate(TASK, **{"fleet": {"clients": 3}, "workers": 1} | options)


def test_results_plot_convert_and_load_and_the_caller_is_left_as_it_was(simulate, tmp_path):
    before = torch.get_rng_state(), torch.get_num_threads()
    results = simulate(run={"rounds": 6}, carbon={"budget": "70%"}, training={"epochs": 3})
    assert torch.equal(before[0], torch.get_rng_state()) and before[1] == torch.get_num_threads()
    assert results.score > 0.9 and Path.cwd() == tmp_path and "Accuracy" in repr(results)
    rounds, jobs = results.to_frame(), results.to_frame("jobs")
    assert rounds.index.tolist() == [1, 2, 3, 4, 5, 6] and rounds["accuracy"].iloc[-1] > 0.9
    assert jobs["grams"].sum() == pytest.approx(results.to_frame("clients")["carbon_g"].sum())
    assert list(results.plot("carbon").data[0].y) == rounds["carbon_g"].tolist()
    assert all(results.plot(name).layout.title.text for name in ("score-by-carbon", "schedule", "screening"))
    TASK.model().load_state_dict(results.state_dict())
    with pytest.raises(lowtide.LowtideError, match="already holds a run"):
        simulate(out=results.out)
    with pytest.raises(lowtide.LowtideError, match="whole sections"):
        simulate(rounds=3)


def test_a_run_stops_at_its_target_or_a_plateau_and_can_start_from_its_export(simulate):
    reached = simulate(run={"rounds": 200, "target": 0.9})
    assert reached.summary.ended_by == "target" and 3 < reached.summary.rounds < 8 and reached.score > 0.9
    flat = simulate(run={"rounds": 200, "patience": 4})
    assert flat.summary.ended_by == "plateau" and flat.summary.rounds < 60
    with pytest.raises(lowtide.LowtideError, match="from 0 to 1"):
        simulate(run={"target": 90})
    start = {"initial_model": str(reached.out / "model.safetensors"), "score_initial_model": True}
    assert simulate(run={"rounds": 1} | start).summary.contest.before == pytest.approx(reached.score)


def test_a_module_is_left_alone_and_its_frozen_part_comes_back_with_the_rest(tmp_path):
    net = nn.Sequential(nn.Linear(4, 8).requires_grad_(False), nn.Linear(8, 2))
    before, options = net[1].weight.clone(), {"run": {"rounds": 2}, "fleet": {"clients": 2}, "workers": 1}
    for name, model in {"module": net, "function": lambda: net}.items():
        state = lowtide.simulate(
            lowtide.Task(model=model, data=data), out=tmp_path / name, **options
        ).state_dict()
        assert torch.equal(net[1].weight, before) and not torch.equal(state["1.weight"], before)
        assert state.keys() == net.state_dict().keys() and torch.equal(state["0.weight"], net[0].weight)


def test_figures_reach_tensorboard_and_mlflow_once(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    from mlflow import MlflowClient
    from mlflow.environment_variables import MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT
    from tensorboardX.proto.event_pb2 import Event

    tracking = {"tensorboard": True, "mlflow": f"sqlite:///{tmp_path}/mlflow.db"}
    for _ in range(2):  # The second only opens the finished run again.
        results = lowtide.simulate(
            REGRESSION, out=tmp_path / "out", workers=1, run={"rounds": 3}, tracking=tracking
        )
    expected = [(record.round, pytest.approx(record.carbon_g)) for record in results.rounds]

    assert MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT.get()  # With a server, its links would spoil --json.
    client = MlflowClient(tracking["mlflow"])
    [run] = client.search_runs([client.get_experiment_by_name("lowtide").experiment_id])
    assert [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, "carbon_g")] == expected
    assert run.info.status == "FINISHED" and run.data.metrics["final/error_kw"] == results.score

    [file], found = (results.out / "tensorboard").iterdir(), []
    with file.open("rb") as records:
        while head := records.read(12):
            event = Event.FromString(records.read(struct.unpack("<Q", head[:8])[0] + 4)[:-4])
            found += [(event.step, v.simple_value) for v in event.summary.value if v.tag == "carbon_g"]
    assert found == expected


def test_a_tracking_server_that_never_answers_is_reported(simulate, monkeypatch, capsys):
    monkeypatch.setattr("lowtide.tracking.LAST_CALL_S", 0.1)
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("no_proxy", "*")
    with socket.create_server(("127.0.0.1", 0)) as mute:
        results = simulate(
            run={"rounds": 1}, tracking={"mlflow": f"http://127.0.0.1:{mute.getsockname()[1]}"}
        )
        mute.settimeout(120)
        mute.accept()[0].close()
    assert results.summary.finished and "mlflow has not taken all the figures" in capsys.readouterr().out
