import threading
from contextlib import closing

import pytest

from lowtide.messages import Battery
from lowtide_agent import battery, power_supply
from lowtide_agent.power_supply import Charge


def supply(name="BAT0", **files):
    return {f"class/power_supply/{name}": {"type": "Battery"} | files}


IGNORED = (
    supply("ucsi-source-psy-USBC000:001", capacity=1)
    | supply("hidpp_battery_0", capacity=1, scope="Device")
    | supply("BAT9", capacity=1, present=0)
    | supply("AC", type="Mains", online=0)
)


@pytest.mark.parametrize(
    ("tree", "charge"),
    [
        (supply(energy_now=20_000_000, energy_full=50_000_000, capacity=41, status="Discharging"), (0.4, 50)),
        (supply(charge_now=1_000_000, charge_full=4_000_000, voltage_min_design=12_000_000), (0.25, 48)),
        (supply(charge_now=1_000_000, charge_full_design=4_000_000), (0.25, None)),
        (supply(capacity=30, energy_full=50_000_000, status="Charging"), (0.3, 50)),
        (supply(capacity=103, energy_now="", energy_full=0), (1, None)),
        (
            supply(energy_now=0, energy_full=10**7) | supply("BAT1", capacity=100, energy_full=3 * 10**7),
            (0.75, 40),
        ),
        (supply(capacity=80) | supply("usb", type="USB", online=1), None),
        (supply(capacity=80, status="Not charging"), None),
        (supply(capacity=5) | supply("AC", type="Mains", online=1), None),
    ],
)
def test_what_linux_says(plant, tree, charge):
    plant(IGNORED, tree)
    assert power_supply.read() == (charge and pytest.approx(charge))


def test_a_machine_with_no_battery_of_its_own_follows_none(plant, tmp_path):
    plant(IGNORED, supply(status="Unknown"))
    assert battery.find_reader("auto", tmp_path) is None


def spare(read, problems=None, **options):
    options = {
        "capacity_wh": None,
        "reserve": 0.2,
        "problem": [].append if problems is None else problems.append,
    } | options
    with closing(battery.Gauge(read, **options)) as gauge:
        return gauge.spare()


def test_only_the_charge_above_the_reserve_is_on_offer():
    assert spare(lambda: Charge(0.5, 1), reserve=0.25) == Battery(charge_j=900, capacity_j=2700)
    assert spare(lambda: Charge(0.5, 1), reserve=0.25, capacity_wh=2).charge_j == 1800
    assert spare(lambda: Charge(0.1, 1)).charge_j == 0
    assert spare(lambda: None) is None


@pytest.mark.parametrize(
    ("body", "message"), [("return 85", "gave 85. It must give 0 to 1"), ("1 / 0", "solar.py, line 2")]
)
def test_a_reader_that_fails_counts_as_flat(tmp_path, body, message):
    (tmp_path / "solar.py").write_text(f"def level():\n    {body}\n")
    assert spare(battery.find_reader("solar.py:level", tmp_path), problems := []).charge_j == 0
    assert message in problems[0]


def test_a_reader_that_hangs_counts_as_flat(monkeypatch):
    monkeypatch.setattr(battery, "POLL_S", 0.01)
    over = threading.Event()
    assert spare(over.wait, problems := []).charge_j == 0
    assert "has not answered" in problems[0]
    over.set()


def test_a_job_larger_than_the_battery_waits_until_it_is_nearly_full():
    assert [Battery(charge_j=charge, capacity_j=10).covers(50) for charge in (8, 9)] == [False, True]
    assert [Battery(charge_j=charge, capacity_j=10).covers(5) for charge in (4, 5)] == [False, True]
