"""What the engine makes of meters, real batteries, idle power and live or fixed intensities."""

import pytest

from lowtide.engine import Wait
from lowtide.messages import Battery
from tests.engine.rig import PROFILE, START_S, hello, running, w, write_trace

MODEL = w(0, 0)
JOB_J = 11 * 3600  # for ten samples trained, and three scored
METERED = {"samples": 10, "meter": "INA219"}


def measured(rig, energy_j, **claims):
    (job,) = rig.jobs().values()
    return rig.answer(job, energy_j=energy_j, energy_kind="measured", **claims)


def test_prices_follow_the_meter_and_outlive_a_restart(tmp_path):
    with running(tmp_path, MODEL, {"a": METERED}) as rig:
        reserved = [measured(rig, joules * JOB_J).reserved_j for joules in (3, 3, 1.25)]
        rig.jobs()
    with running(tmp_path, MODEL, {"a": METERED}) as rig:
        reserved += [measured(rig, 2 * JOB_J).reserved_j for _ in range(2)]
    assert reserved == pytest.approx([1.1 * JOB_J * factor for factor in (1, 3, 3, 2, 2)])


def test_what_was_learned_goes_when_the_device_declares_something_else(tmp_path):
    with running(tmp_path, MODEL, {"a": METERED}) as rig:
        measured(rig, JOB_J / 4)
        rig.jobs()
        rig.run.join(hello("a", MODEL))
        assert rig.engine.job_j("a") == pytest.approx(JOB_J)


def test_a_meter_cannot_move_prices_without_bound(tmp_path):
    with running(tmp_path, MODEL, {"a": METERED}) as rig:
        entries = [measured(rig, 1e300) for _ in range(9)]
    assert {entry.energy_kind for entry in entries} == {"bounded"}
    assert entries[-1].reserved_j == pytest.approx(110 * JOB_J)


@pytest.mark.parametrize(
    ("client", "budget", "allowance_j"),
    [(METERED, "50 g", 1.1 * JOB_J), (METERED, "none", 0), (10, "50 g", 0)],
)
def test_a_metered_job_under_a_budget_has_an_allowance_of_joules(tmp_path, client, budget, allowance_j):
    with running(tmp_path, MODEL, {"a": client}, carbon={"budget": budget}) as rig:
        assert rig.jobs()["a"].allowance_j == pytest.approx(allowance_j)


def test_a_job_that_stopped_early_counts_for_the_steps_that_it_took(tmp_path):
    sections = {"training": {"batch_size": 1}, "aggregation": {"method": "memory"}}
    with running(tmp_path, MODEL, {"a": METERED}, **sections) as rig:
        assert measured(rig, JOB_J, steps_left=6, trained_samples=4).outcome == "accepted"
        assert "left 10 of its 10 steps" in measured(rig, JOB_J, steps_left=10).detail
        assert rig.engine.state.standings["a"].memory.share == 0.4


@pytest.mark.parametrize("policy", ["age", "planner"])
def test_only_devices_with_the_charge_for_a_job_get_one(tmp_path, policy):
    def charge(**jobs):
        rig.run.batteries = {
            n: Battery(charge_j=count * JOB_J, capacity_j=9 * JOB_J) for n, count in jobs.items()
        }

    with running(tmp_path, MODEL, {"a": 10, "b": 10}, selection={"policy": policy}) as rig:
        charge(a=0.9, b=0)
        waits = [rig.run.advance(rig.online) for _ in range(3)]
        assert all(isinstance(wait, Wait) and "batteries to charge (2 of 2" in wait.reason for wait in waits)
        charge(a=0.9, b=1.1)
        assert {name: job.round for name, job in rig.jobs().items()} == {"b": 1}


def idle_run(folder, idle_watts):
    """Power is dirty for two hours and then clean, as on every day before."""
    folder.mkdir()
    write_trace(folder, {"flat": lambda hour: 400 if hour % 24 < 2 else 100})
    client = {"profile": PROFILE.model_copy(update={"idle_watts": idle_watts})}
    sections = {"run": {"rounds": 1, "deadline": "12h"}, "selection": {"policy": "planner"}}
    with running(folder, MODEL, {"a": client}, **sections) as rig:
        rig.finish()
        waited_h = (rig.entries("train")[0].time_s - START_S) / 3600
    return round(waited_h), rig.run.summary


def test_the_planner_waits_only_if_that_saves_more_than_idling_burns(tmp_path):
    # The job is 11 Wh, so waiting saves 3.3 g. Two hours at 400 g/kWh cost 0.8 g for each idle watt.
    assert [idle_run(tmp_path / str(watts), watts)[0] for watts in (0, 4, 5)] == [2, 2, 0]


def test_the_saving_is_given_with_and_without_idle_power(tmp_path):
    _, summary = idle_run(tmp_path / "run", 2)
    baseline_g, waiting_g = 11e-3 * 125, 2e-3 * 2 * 400
    assert summary.saving.baseline_g == pytest.approx(baseline_g, rel=0.01)
    assert (summary.idle_j, summary.idle_g) == pytest.approx((2 * 7200, waiting_g), rel=0.01)
    assert summary.saving.share == pytest.approx(1 - summary.carbon_g / baseline_g, abs=0.01)
    assert summary.saving.share_with_idle == pytest.approx(
        1 - (summary.carbon_g + waiting_g) / baseline_g, abs=0.02
    )


def test_pue_multiplies_a_sites_energy(tmp_path):
    with running(tmp_path, MODEL, {"a": {"profile": PROFILE.model_copy(update={"pue": 1.5})}}) as rig:
        rig.jobs()
        assert rig.engine.job_j("a") == pytest.approx(1.5 * JOB_J)


def test_regions_resolve_and_a_fixed_one_is_labelled(tmp_path):
    write_trace(tmp_path, {"US-MIDA-PJM": lambda hour: 400, "North": lambda hour: 90})
    clients = {"a": {"region": "us-east-1"}, "b": {"region": "Barn"}, "c": {"region": "North"}}
    with running(tmp_path, MODEL, clients, carbon={"fixed": {"barn": 0, "north": 7}}) as rig:
        rig.jobs()
        rows = [(entry.region, entry.gco2_per_kwh, entry.intensity_kind) for entry in rig.entries("train")]
    assert sorted(rows) == [
        ("North", 7, "fixed"),
        ("PJM", 400, "replayed, kind unstated"),
        ("barn", 0, "fixed"),
    ]


@pytest.mark.parametrize(("run", "waits"), [({}, False), ({"interval": "1h"}, True)])
def test_on_live_intensities_rounds_follow_at_once_by_default(tmp_path, run, waits):
    sections = {"carbon": {"source": None, "fixed": {"flat": 5}}, "run": run}
    with running(tmp_path, MODEL, {"a": 10}, **sections) as rig:
        rig.answer(rig.jobs()["a"])
    with running(tmp_path, MODEL, {"a": 10}, **sections) as rig:
        step = rig.run.advance(rig.online)
        assert isinstance(step, Wait) == waits and rig.engine.settings.run.interval == 3600 * waits
