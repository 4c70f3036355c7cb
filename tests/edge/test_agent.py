"""Real agents with a meter and a battery, and `doctor`."""

import json
import sys
import time
from unittest.mock import Mock

import pytest

from lowtide.energy import Profile
from lowtide.messages import Job, Report
from lowtide.worker.outbox import Answer, nothing
from lowtide_agent import metered
from lowtide_agent.meters import Meter
from lowtide_agent.meters.sensor import Counter, Unusable
from lowtide_cli import doctor
from tests.commands.links import Pusher
from tests.commands.puppets import ledger
from tests.edge.trees import INA219, board

SOLAR = """
from pathlib import Path
def level():
    return float(Path("level").read_text())
"""
# Its battery falls below the reserve in the third step of training, and that step lasts until this is seen.
FALLING_TASK = """
import time, torch
from pathlib import Path
from lowtide import Task
from lowtide_agent import battery
steps = 0
def step(model, batch, optimizer):
    global steps
    if Path("falls").exists() and (steps := steps + 1) == 3:
        Path("low").write_text("0.1")
        Path("low").replace("level")
        time.sleep(20 * battery.POLL_S)
    loss = torch.nn.functional.cross_entropy(model(batch[0]), batch[1])
    optimizer.zero_grad(); loss.backward(); optimizer.step()
    return loss
def data(site):
    x = torch.randn(400, 4)
    samples = torch.utils.data.TensorDataset(x, (x[:, 0] > 0).long())
    return samples, samples
task = Task(model=lambda: torch.nn.Linear(4, 2), data=data, step=step)
"""
QUICK = (
    *(sys.executable, "-c"),
    "from lowtide import wire; from lowtide_agent import battery; from lowtide_cli.__main__ import main;"
    "wire.HEARTBEAT_S, battery.POLL_S = 2, 0.05; main()",
)


def findings(command, code=0):
    return {one["check"]: (one["state"], one["text"]) for one in json.loads(command.ends(code).stdout)}


@pytest.mark.long
def test_a_metered_site_on_a_contract(lowtide, office, plant, tmp_path):
    plant(INA219, board("Raspberry Pi 4 Model B"))
    coordinator = office()
    options = "--index 0 --idle-watts 3 --pue 1.5 --enrol-only"
    enrolled = lowtide(f"agent {options} --join", coordinator.token(region="Barn")).ends()
    assert enrolled.stdout == "Enrolled, with its options saved: client-00\n"  # edge/install reads this.
    assert "no file" in lowtide("agent --battery typo.py:level --enrol-only").ends(1).stderr
    checked, agent = lowtide("doctor --json"), lowtide("agent")
    assert {check: state for check, (state, _) in findings(checked).items()} == dict.fromkeys(
        ["torch", "data", "meter", "battery", "clock", "route"], "ok"
    )
    agent.says("measured by the INA219 meter")
    coordinator.submit(text='[task]\n[carbon]\nbudget = "1 g"\nfixed = { barn = 40 }', run={"rounds": 3})
    run = coordinator.ended()
    assert (run["state"], coordinator.ask("GET", "/agents")[0]["meter"]) == ("finished", "INA219")
    rows = ledger(folder := tmp_path / run["folder"])
    kinds = {(row["region"], row["gco2_per_kwh"], row["intensity_kind"], row["energy_kind"]) for row in rows}
    assert kinds - {("barn", "40.0", "fixed", "bounded")} == {("barn", "40.0", "fixed", "measured")}
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["idle_j"] > 0 and summary["saving"]["share_with_idle"] is not None


@pytest.mark.long
def test_a_battery_that_is_low_then_charges_then_falls_mid_job(lowtide, office, tmp_path):
    for name, text in {"solar.py": SOLAR, "falling.py": FALLING_TASK, "level": "0.2", "falls": ""}.items():
        (tmp_path / name).write_text(text)
    coordinator = office()
    options = "--name pi --battery solar.py:level --battery-wh 5 --meter off"
    join = coordinator.token(region="off-grid")
    agent = lowtide(f"agent {options} --join", join, task={"entry": "falling.py:task"}, launcher=QUICK)
    coordinator.submit(run={"rounds": 2}, training={"epochs": 1})
    assert coordinator.waits_for("batteries to charge (1 of 1")["round"] == 0
    (tmp_path / "level").write_text("0.6")
    agent.says("train job 2: .*, 10 of 13 steps left undone, .* sent")
    assert coordinator.waits_for("batteries to charge")["round"] == 1
    assert coordinator.ask("GET", "/agents")[0]["battery"] == 0
    (tmp_path / "level").write_text("1")
    run = coordinator.ended()
    assert {row["outcome"] for row in ledger(tmp_path / run["folder"])} == {"accepted"}


def test_doctor_says_how_to_mend_each_fault(lowtide, office, plant, tmp_path):
    plant({folder: files | {"shunt_resistor": 10_000} for folder, files in INA219.items()})
    plant({"class/power_supply/ups": {"type": "UPS", "capacity": 10}})
    coordinator = office()
    join = coordinator.token(region="CISO")
    coordinator.kill()
    found = findings(
        lowtide("doctor --json --profile laptop --join", join, task={"data": "nowhere.npz"}), code=1
    )
    for check, state, words in [
        ("torch", "ok", "took a training step"),
        ("data", "failed", "nowhere.npz"),
        ("meter", "note", "modelled at 30 W"),
        ("meter", "note", "--shunt"),
        ("battery", "note", "--battery-wh"),
        ("battery", "note", "no jobs until it has charged"),
        ("route", "failed", "Check that the coordinator is running"),
    ]:
        assert found[check][0] == state and words in found[check][1]
    assert not (tmp_path / ".local/state/lowtide/agents").exists()


def test_a_wrong_clock():
    assert "before the coordinator's certificate" in doctor._clock(time.time() + 9999, None).text
    assert "1 h behind the coordinator. Run `sudo timedatectl" in doctor._clock(None, -3600).text


class Burner(Pusher):
    """Each step takes 10 J by its own counter, and finishing takes 25."""

    def __init__(self, tmp_path, monkeypatch, step_j=10):
        super().__init__("a", 4)
        self.count_j, self._step_j = 0.0, step_j
        self.hello = self.hello.model_copy(
            update={
                "client": self.hello.client.model_copy(
                    update={"profile": Profile(watts=1, gflops=1, mbit_s=8, pue=2)}
                )
            }
        )
        monkeypatch.setattr(metered, "TRIAL_S", 0)
        # As if it were read at every step.
        monkeypatch.setattr(metered.Measurement, "so_far_j", lambda _: self.count_j - self._began_j)
        (tmp_path / "counter").touch()
        self.meter = Meter([Counter(name="test", anchor=tmp_path / "counter", read=lambda: self.count_j)])

    def run(self, job, snapshot, residual, downloaded_bytes, may_go_on):
        self._began_j, left = self.count_j, job.steps
        while left:
            self.count_j, left = self.count_j + self._step_j, left - 1
            if not may_go_on():
                break
        self.count_j += 2.5 * self._step_j
        return Answer(Report(energy_j=7, trained_samples=job.steps - left, steps_left=left))


def report_of(worker, **job):
    job = Job(id=1, kind="train", round=1, client="a", seed=0, steps=20, **job)
    return worker.run(job, nothing, nothing, 0, lambda: True).report


def test_a_job_stops_in_time_to_finish_within_its_joules(tmp_path, monkeypatch):
    burner = Burner(tmp_path, monkeypatch)
    worker = metered.Metered(burner, burner.meter, 1, pytest.fail)
    assert (report_of(worker).energy_j, report_of(worker).energy_kind) == (2 * 225, "measured")
    cut = report_of(worker, allowance_j=2 * 130)
    assert (cut.steps_left, cut.energy_j) == (10, 2 * 125)
    assert report_of(worker, allowance_j=1).steps_left == 19


def test_a_counter_that_stands_still_never_makes_work_free(tmp_path, monkeypatch):
    burner = Burner(tmp_path, monkeypatch)
    worker = metered.Metered(burner, burner.meter, 1, pytest.fail)
    burner._step_j = 0
    assert (report_of(worker).energy_j, report_of(worker).energy_kind) == (7, "modelled")
    with pytest.raises(Unusable, match="it showed no power"):
        metered.Metered(burner, burner.meter, 1, pytest.fail)


@pytest.mark.parametrize(("opaque", "trials"), [(False, ["probe"] * 3), (True, ["probe"])])
def test_a_price_comes_from_jobs_that_neither_build_a_model_nor_score_one(
    tmp_path, monkeypatch, opaque, trials
):
    burner = Burner(tmp_path, monkeypatch)
    client = burner.hello.client.model_copy(update={"opaque": opaque})
    burner.hello = burner.hello.model_copy(update={"client": client})
    burner.model, burner.run = Mock(wraps=burner.model), Mock(wraps=burner.run)
    metered.Metered(burner, burner.meter, 1, pytest.fail)
    assert [call.args[0].kind for call in burner.run.call_args_list] == trials
    assert burner.model.call_count == 1
