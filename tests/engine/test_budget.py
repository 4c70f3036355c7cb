"""The budget, from the formulas to the ceiling."""

import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lowtide.energy import Profile
from lowtide.errors import LowtideError
from lowtide.ledger import Entry, Ledger, grams
from lowtide.messages import Job
from tests.engine.rig import DEFAULTS, running, w, write_trace

# In the rig, a job on 10 samples with 3 held out is 11 s and 1.1 g, and an evaluation 0.1 g.
approx = pytest.approx


def test_a_kilowatt_hour_emits_the_intensity():
    assert grams(3.6e6, 250) == 250
    assert grams(7200, 500) == 1


def test_modelled_energy_counts_arithmetic_and_transfers():
    profile = Profile(watts=10, gflops=2, mbit_s=8)
    assert profile.duration_s(6e9, 2_000_000) == 3 + 2
    assert profile.energy_j(6e9, 2_000_000) == 50


def test_a_share_becomes_grams_from_the_past_week_alone(tmp_path):
    write_trace(tmp_path, {"x": lambda h: 100 if h <= 0 else 9000, "y": lambda h: 300 if h <= 0 else 0})
    clients = {"a": {"samples": 10, "region": "x"}, "b": {"samples": 30, "region": "y"}}
    with running(
        tmp_path, w(0), clients, run={"rounds": 5, "clients_per_round": 2}, carbon={"budget": "50%"}
    ) as rig:
        rig.jobs()
    # Half of 5 rounds × 2 clients × a mean of 21 Wh × a mean of 200 g/kWh.
    assert rig.run.summary.budget_g == approx(21)
    assert "Budget: 21 g" in rig.heard.notes[0]


def test_jobs_reserve_a_margin_and_settle_at_what_they_used(tmp_path):
    with running(tmp_path, w(0), {"a": 10}) as rig:
        job = rig.jobs()["a"]
        assert rig.engine.ledger.reserved_g == approx(1.21)
        assert rig.answer(job).grams == approx(1.1)
        assert rig.engine.ledger.reserved_g == 0


@pytest.mark.parametrize("claim", [0.0, -5.0, math.nan, math.inf])
def test_an_unbelievable_energy_costs_the_reservation(tmp_path, claim):
    with running(tmp_path, w(0), {"a": 10}) as rig:
        entry = rig.answer(rig.jobs()["a"], energy_j=claim)
    assert (entry.grams, entry.energy_kind) == (approx(1.21), "reserved")


def test_lost_and_failed_jobs_are_charged(tmp_path):
    with running(tmp_path, w(0), {"lost": 10, "failed": 10}) as rig:
        jobs = rig.jobs()
        rig.run.lose(jobs["lost"].id, "silent")
        rig.answer(jobs["failed"], failed=True)
        assert rig.engine.ledger.totals.carbon_g == approx(1.21 + 1.1)


def test_an_overrun_is_booked_in_full_and_ends_the_run(tmp_path):
    with running(tmp_path, w(0), {"a": 10}, carbon={"budget": "3 g"}, selection={"policy": "age"}) as rig:
        rig.answer(rig.jobs()["a"], energy_j=36000 * 4, energy_kind="measured")
        rig.finish()
    summary = rig.run.summary
    assert (summary.carbon_g, summary.overrun_g) == (approx(4), approx(4 - 1.21))
    assert (summary.finished, summary.ended_by, summary.rounds) == (True, "budget", 1)


def test_a_spent_budget_ends_well_with_a_whole_evaluation(tmp_path):
    clients = dict.fromkeys("abc", 10)
    with running(tmp_path, w(0), clients, carbon={"budget": "5 g"}, selection={"policy": "random"}) as rig:
        rig.finish()
    summary = rig.run.summary
    assert [len(record.clients) for record in rig.heard.rounds] == [3, 1]
    assert (summary.ended_by, summary.score.clients, summary.carbon_g) == ("budget", 3, approx(4.4 + 0.3))


def test_an_unreachable_budget_is_explained_before_any_job(tmp_path):
    with running(tmp_path, w(0), {"a": 10}, carbon={"budget": "1 g"}) as rig:
        with pytest.raises(LowtideError, match=r"1 g is too small.*1.21 g for one training job"):
            rig.jobs()
        assert not list(rig.run.store.entries())


def test_zero_carbon_power_trains_on_a_budget_of_zero(tmp_path):
    write_trace(tmp_path, {"flat": lambda hour: 0})
    with running(tmp_path, w(0), {"a": 10, "b": 10}, run={"rounds": 3}, carbon={"budget": "20%"}) as rig:
        rig.finish()
    assert [len(record.clients) for record in rig.heard.rounds] == [2, 2, 2]
    assert (rig.run.summary.budget_g, rig.run.summary.carbon_g, rig.run.summary.accuracy) == (0, 0, 0.5)


def test_a_gap_in_the_trace_is_priced_high_and_labelled(tmp_path):
    write_trace(tmp_path, {"coal": lambda hour: 1200, "gappy": lambda hour: "" if hour == 1 else 5})
    clients = {"a": {"region": "coal"}, "b": {"region": "gappy"}}
    options = {"run": {"rounds": 2, "clients_per_round": 1}, "selection": {"policy": "greenest"}}
    with running(tmp_path, w(0), clients, **options) as rig:
        rig.finish()
        last = [entry for entry in rig.run.store.entries() if entry.job.client == "b"][-1]
    assert [record.clients for record in rig.heard.rounds] == [["b"], ["a"]]
    assert (last.intensity_kind, last.gco2_per_kwh > 1200) == ("estimated", True)


def entry(job_id, energy_j, intensity):
    job = Job(id=job_id, kind="train", round=1, client="a", seed=0)
    about = {"region": "r", "time_s": 0, "duration_s": 1, "intensity_kind": "replayed"}
    return Entry(
        job=job, gco2_per_kwh=intensity, planned_j=energy_j, reserved_j=energy_j, energy_j=energy_j, **about
    )


@given(
    budget_g=st.floats(0, 10),
    keep=st.floats(0, 1),
    actions=st.lists(
        st.tuples(st.floats(1e-6, 3e4), st.floats(0, 1500), st.none() | st.floats(0, 1)), max_size=40
    ),
)
def test_the_ledger_never_passes_its_ceiling(budget_g, keep, actions):
    ledger, rows, keep_g = Ledger(budget_g), {}, keep * budget_g
    for job_id, (energy_j, intensity, used) in enumerate(actions):
        new = entry(job_id, energy_j, intensity)
        room = Fraction(budget_g) - Fraction(keep_g) - sum(Fraction(row.grams) for row in rows.values())
        assert ledger.reserve(new, keep_g=keep_g) == (new.grams <= room)
        rows |= ledger.open
        if used is not None and ledger.open:
            oldest = next(iter(ledger.open.values()))
            done = oldest.model_copy(update={"energy_j": used * oldest.energy_j, "outcome": "accepted"})
            ledger.settle(done)
            rows[done.job.id] = done
        assert math.fsum([keep_g, *(row.grams for row in rows.values())]) <= budget_g
    reloaded = Ledger(budget_g, rows.values())
    assert (reloaded.totals, reloaded.available_g()) == (ledger.totals, ledger.available_g())


class Greedy:
    def select(self, view):
        return [*view.candidates, *view.candidates]


@settings(max_examples=25)
@given(
    budget_g=st.floats(15, 60),
    intensities=st.lists(st.sampled_from([0, 30, 100, 400, ""]), min_size=8, max_size=8),
    policy=st.sampled_from(
        [f"{__name__}:Greedy", "random", "oort", "oort-budget", "age", "greenest", "planner"]
    ),
    fates=st.randoms(use_true_random=False),
)
def test_no_selector_or_mishap_takes_a_run_past_its_budget(
    tmp_path_factory, budget_g, intensities, policy, fates
):
    folder = tmp_path_factory.mktemp("ceiling")
    write_trace(folder, {"flat": lambda h: 100, "wild": lambda h: intensities[h % 8] if h > 0 else 50})
    clients = {f"c{n}": {"samples": 5 * n, "region": ["flat", "wild"][n % 2]} for n in range(1, 7)}
    sections = {"run": {"rounds": 8, "clients_per_round": 4}, "carbon": {"budget": f"{budget_g} g"}}
    with running(folder, w(0), clients, **DEFAULTS | {"selection": {"policy": policy}}, **sections) as rig:
        while jobs := rig.jobs():
            assert len(jobs) <= 4 or next(iter(jobs.values())).kind != "train"
            assert math.fsum(entry.grams for entry in rig.run.store.entries()) <= budget_g
            first, *others = jobs.values()
            rig.answer(first)
            for job in others:
                fate = fates.choice([None, {}, {"failed": True}, {"loss_rms": -1}])
                rig.run.lose(job.id, "silent") if fate is None else rig.answer(job, **fate)
    assert rig.run.summary.finished and 0 < rig.run.summary.carbon_g <= budget_g


def test_rounds_with_no_interval_are_not_used_up_while_no_job_is_affordable(tmp_path):
    write_trace(tmp_path, {"flat": lambda hour: 1000 if 0 <= hour < 3 else 100})
    sections = {"run": {"rounds": 9, "interval": "0"}, "carbon": {"budget": "6 g"}}
    with running(tmp_path, w(0), {"a": {"heldout": 0}}, **sections) as rig:
        assert rig.jobs()["a"].round == 4
