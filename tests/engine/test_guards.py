"""No one client's update or claims can dominate a round, the ledger or the screen."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from lowtide.aggregation import trimmed_mean
from lowtide.audit import UNREMARKABLE
from lowtide.energy import Profile
from lowtide.engine import Room, Wait
from lowtide.errors import LowtideError
from lowtide.screening.auto import Auto
from lowtide.tensors import digest
from tests.engine.rig import START_S, hello, running, w, write_trace

FOUR = dict.fromkeys("abcd", 10)


@pytest.mark.parametrize(("size", "mean"), [(3, 6 / 4), (-20, 0), (1000, 1), (1e29, 1)])
def test_a_large_update_is_clipped_and_a_huge_one_refused(tmp_path, size, mean):
    with running(tmp_path, w(0), FOUR) as rig:
        assert rig.round(a=w(1), b=w(1), c=w(1), d=w(size))["w"] == approx(mean)
    record = rig.heard.rounds[0]
    assert (record.clipped, list(record.problems)) == (["d"] * (size == -20), ["d"] * (size > 30))
    assert rig.run.summary.unused_jobs == (size > 30)


def test_of_two_clients_the_larger_update_is_only_clipped(tmp_path):
    with running(tmp_path, w(0), {"a": 10, "b": 10}) as rig:
        assert rig.round(a=w(1), b=w(1000))["w"] == approx(2)


def test_a_lone_update_is_judged_by_other_clients_earlier_ones_across_a_restart(tmp_path):
    with running(tmp_path, w(0), FOUR, training={"schedule": "constant"}) as rig:
        rig.round(a=w(1), b=w(1))
    with running(tmp_path, w(0), FOUR, training={"schedule": "constant"}) as rig:
        for _ in range(2):
            assert rig.round(d=w(1000))["w"] == 1


def test_a_clipped_update_is_remembered_as_clipped(tmp_path):
    models = []
    for size in (3, 25):
        (folder := tmp_path / str(size)).mkdir()
        with running(folder, w(0), FOUR, aggregation={"method": "memory"}) as rig:
            rig.round(a=w(1), b=w(1), c=w(1), d=w(size))
            models.append(rig.round(a=w(1), d=w(1))["w"])
    assert models[0] == approx(models[1])


@pytest.mark.parametrize(("value", "mean"), [(5, 2), (500, 3), (1e30, 3)])
def test_buffers_are_guarded_too(tmp_path, value, mean):
    def both(mean):
        return w(1) | {"mean": np.float32([mean])}

    with running(tmp_path, both(0), FOUR, buffers=["mean"]) as rig:
        assert rig.round(a=both(1), b=both(1), c=both(1), d=both(value))["mean"] == approx(mean)


@pytest.mark.parametrize("method", ["fedavg", "memory"])
def test_a_billion_samples_buy_neither_weight_nor_budget(tmp_path, method):
    clients = dict.fromkeys("abcdefghi", 10) | {"liar": 10**9}
    with running(tmp_path, w(0), clients, aggregation={"method": method}, carbon={"budget": "100%"}) as rig:
        assert rig.jobs()["liar"].steps < 100
        assert rig.engine.state.budget_g == approx(100 * 10 * 1.1)
        assert 0 < rig.round(**dict.fromkeys("abcdefghi", w(1)), liar=w(-1))["w"] < 1


def test_a_declaration_beyond_belief_is_set_aside_and_a_slow_one_stops_no_clock(tmp_path):
    run = {"rounds": 3, "job_timeout": "2h"}
    with running(
        tmp_path, w(0), FOUR | {"vast": {"heldout": 10**12}}, carbon={"budget": "100%"}, run=run
    ) as rig:
        slow = hello("d", w(0))
        profile = Profile(watts=1e-6, gflops=1e-6, mbit_s=1e-6)
        rig.run.join(slow.model_copy(update={"client": slow.client.model_copy(update={"profile": profile})}))
        rig.finish()
        assert rig.engine.state.free_s - rig.engine.state.start_s <= 5 * 7200
    summary = rig.run.summary
    assert (summary.rounds, summary.excluded, summary.score.clients) == (3, ["vast"], 4)


@pytest.mark.parametrize(
    ("claim_j", "kind", "booked_g"),
    [
        (1e-9, "modelled", 1.1),
        (1e300, "modelled", 1.21),
        (1e-9, "measured", 0.011),
        (1e300, "measured", 4.84),
    ],
)
def test_a_claim_of_energy_is_held_to_what_its_job_could_take(tmp_path, claim_j, kind, booked_g):
    with running(tmp_path, w(0), {"a": 10}) as rig:
        entry = rig.answer(rig.jobs()["a"], energy_j=claim_j, energy_kind=kind)
    assert (entry.grams, entry.energy_kind) == (approx(booked_g), "bounded")


def test_claims_of_gradients_losses_and_scores_are_bounded(tmp_path):
    sections = {"screening": {"method": "gradient-norm"}}
    with running(tmp_path, w(0), FOUR, **sections) as rig:
        for name, job in rig.jobs().items():
            rig.answer(job, gradient_rms=1e99 if name == "d" else 1.0)
        for name, job in rig.jobs().items():
            rig.answer(job, **{"loss_rms": 1e99, "scores": {"accuracy": 1e308}} if name == "c" else {})
        assert rig.jobs().keys() == set("abc") and rig.engine.state.standings["c"].utility == 100
    with running(tmp_path, w(0), FOUR, **sections) as rig:
        assert rig.run.status.score.metrics == {"accuracy": 0.5}


FIGURES = st.floats(-1e99, 1e99)


@given(st.sampled_from([1.0, 10.0]), FIGURES, FIGURES, FIGURES, FIGURES)
def test_one_forged_audit_neither_condemns_the_honest_nor_hides_the_corrupt(
    mismatched, loss, error, other, rough
):
    def audit(loss):
        return replace(UNREMARKABLE, loss=loss, mismatched_loss=max(mismatched, loss))

    audits = {str(index): audit(1 + index / 100) for index in range(8)} | {"corrupt": audit(9.0)}
    audits["liar"] = replace(
        UNREMARKABLE, loss=loss, loss_error=error, mismatched_loss=other, roughness=rough
    )
    with np.errstate(over="ignore"):
        verdicts = Auto().review(audits, set(), {})
    assert {name for name, verdict in verdicts.items() if not verdict.keep} - {"liar"} == {"corrupt"}


def test_the_trimmed_mean_by_hand_a_stretch_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(trimmed_mean, "LEAST_VALUES_AT_ONCE", 10)
    updates = {"a": w(1, 9, 0), "b": w(2, 1, 0), "c": w(3, 2, 0), "d": w(4, 3, 3), "e": w(-9, 7, 9)}
    with running(
        tmp_path, w(0, 0, 0), dict.fromkeys(updates, 10) | {"e": 30}, aggregation={"method": "trimmed-mean"}
    ) as rig:
        assert rig.round(**updates)["w"].tolist() == [2, 4, 1]


def test_the_trimmed_mean_gets_unpruned_updates(tmp_path):
    sections = {"aggregation": {"method": "trimmed-mean"}, "compression": {}}
    with running(tmp_path, {"w": np.zeros(10**5, np.float32)}, FOUR, **sections) as rig:
        assert {(job.coding.sparsity, job.coding.clusters) for job in rig.jobs().values()} == {(0, 16)}


def test_the_best_model_is_not_the_one_that_met_the_easiest_clients(tmp_path):
    with running(tmp_path, w(0), {"easy": 10, "hard": 10}, run={"rounds": 9}) as rig:
        for name, accuracy in [("easy", 0.9), ("hard", 0.3), ("hard", 0.5), ("easy", 0.8), ("hard", 0.1)]:
            for job in rig.jobs().values():
                rig.answer(job, w(1), scores={"accuracy": accuracy}) if job.client == name else rig.run.lose(
                    job.id, ""
                )
        rig.jobs()
        assert rig.run.store.best_model(rig.engine.state)["w"] == rig.engine.state.best.round == 2


@pytest.mark.parametrize(("left_g", "cap_g", "jobs"), [(5, 99, 4), (4, 99, 0), (3, 4, 2), (1, 1, 0)])
def test_a_round_waits_for_the_cap_unless_waiting_would_not_help(tmp_path, left_g, cap_g, jobs):
    room = Room(left_g=left_g, cap_g=cap_g, wait=Wait("the cap", 1, grid_time=False))
    with running(tmp_path, w(0), FOUR) as rig:
        for job in rig.jobs().values():
            rig.answer(job)
        step = rig.run.advance(rig.online, room=room)
        assert len(step) == jobs if jobs else step is room.wait


def test_one_client_cannot_move_a_buffer_that_the_rest_leave_alone_or_race_a_counter(tmp_path):
    def model(scale, index, count):
        return w(1) | {"scale": np.float32([scale]), "index": np.array([index]), "count": np.array(count)}

    with running(tmp_path, model(0.5, 2, 0), FOUR, buffers=["scale", "index", "count"]) as rig:
        merged = rig.round(**dict.fromkeys("abc", model(0.5, 2, 8)), d=model(1e30, 10**9, 10**9))
    assert [merged[name].item() for name in ("scale", "index", "count")] == [0.5, 2, 8]
    assert rig.heard.rounds[0].clipped == ["d"]


@pytest.mark.parametrize(("declares", "sends"), [(7, None), (1, 7), (1, np.nan)])
def test_the_first_model_is_the_one_that_most_clients_build(tmp_path, declares, sends):
    def snapshot(value):
        return np.float32([1, 0, value]).tobytes()

    model = w(1) | {"mean": np.float32([1])}
    with running(tmp_path, model, {}) as rig:
        for name in sorted(online := set("abc")):
            declared = digest(snapshot(declares if name == "a" else 1))
            rig.run.join(hello(name, model, buffers=["mean"]).model_copy(update={"first_digest": declared}))
        if sends:
            entry = rig.answer(rig.run.advance(online)[0], payload=snapshot(sends))
            assert ("declared" if sends == 7 else "NaN") in entry.detail
        (job,) = rig.run.advance(online)
        assert job.client == "b" and rig.answer(job, payload=snapshot(1)).outcome == "accepted"


@pytest.mark.parametrize(
    ("builds", "source"),
    [("1111", "d"), ("1112", "c"), ("1122", "b"), ("1234", "a")],
    ids=["all agree", "the cheapest differs", "two against two", "none agree"],
)
def test_cost_decides_who_sends_the_first_model_but_not_which_it_is(tmp_path, builds, source):
    write_trace(tmp_path, {"coal": lambda hour: 900, "wind": lambda hour: 10})
    fleet = {"a": ("coal", 1), "b": ("wind", 1), "c": ("coal", 1000), "d": ("wind", 1000)}
    with running(tmp_path, w(1), {}) as rig:
        for (name, (region, mbit_s)), built in zip(fleet.items(), builds, strict=True):
            greeting = hello(name, w(1), region=region, profile=Profile(watts=100, gflops=3, mbit_s=mbit_s))
            rig.run.join(greeting.model_copy(update={"first_digest": digest(built.encode())}))
        assert [job.client for job in rig.run.advance(set(fleet))] == [source]


def builder(name, value, mbit_s):
    greeting = hello(name, w(1), profile=Profile(watts=3600, gflops=3, mbit_s=mbit_s))
    return greeting.model_copy(update={"first_digest": digest(np.float32([value]).tobytes())})


@pytest.mark.parametrize("answer", ["another model", "none", "declined"])
def test_the_cheapest_client_can_neither_swap_the_first_model_nor_hold_it_up(tmp_path, answer):
    with running(tmp_path, w(1), {}) as rig:
        for name, mbit_s in {"a": 1, "b": 2, "z": 1000}.items():
            rig.run.join(builder(name, 1, mbit_s))
        (job,) = rig.run.advance(set("abz"))
        assert job.client == "z"
        if answer == "another model":
            rig.run.join(builder("z", 7, 1000))
            assert rig.answer(job, payload=np.float32([7]).tobytes()).outcome == "refused"
        elif answer == "none":
            rig.run.lose(job.id, "silent")
        else:
            rig.answer(job, declined=True)
        assert [job.client for job in rig.run.advance(set("abz"))] == ["b"]


def test_too_few_grams_for_the_agreed_first_model_do_not_settle_for_another(tmp_path):
    with running(tmp_path, w(1), {}, carbon={"budget": "12 g"}) as rig:
        for greeting in builder("a", 1, 1e-6), builder("b", 1, 1e-6), builder("z", 7, 1000):
            rig.run.join(greeting)
        room = Room(left_g=3, cap_g=5, wait=Wait("the cap"))
        assert rig.run.advance(set("abz"), room=room) == room.wait
        (job,) = rig.run.advance(set("abz"))
        rig.run.lose(job.id, "silent")
        with pytest.raises(LowtideError, match="does not cover fetching the first model"):
            rig.run.advance(set("abz"))


def test_a_broken_client_left_alone_makes_the_run_wait_for_the_others(tmp_path):
    with running(tmp_path, w(0), FOUR) as rig:
        for job in rig.jobs().values():
            rig.answer(job)
        while isinstance(step := rig.run.advance({"d"}), list):
            rig.answer(step[0], w(np.nan))
        assert "whose jobs do not fail" in step.reason and rig.engine.state.round == 4
        assert len(rig.jobs()) == 4


def test_a_vast_held_out_set_locks_no_budget_away_and_holds_no_capped_run_up(tmp_path):
    clients = FOUR | {"vast": {"heldout": 5000}}
    with running(tmp_path, w(0), clients, carbon={"budget": "100 g"}, run={"rounds": 1}) as rig:
        for job in rig.jobs().values():
            rig.answer(job)
        assert rig.engine.evaluation_reserve_g(rig.run._source.grid(START_S)) < 1
        room = Room(left_g=1, cap_g=99, wait=Wait("the cap", 1, grid_time=False))
        assert {job.client for job in rig.run.advance(rig.online, room=room)} == set(FOUR)


def test_no_round_is_sent_that_the_budget_leaves_short_of_its_quorum(tmp_path):
    with running(tmp_path, w(0), FOUR, carbon={"budget": "8 g"}, run={"rounds": 5, "quorum": 3}) as rig:
        rig.finish()
        assert [len(record.clients) for record in rig.heard.rounds] == [4, 0, 0, 0, 0]
        assert [entry.job.id for entry in rig.run.store.entries()] == list(range(1, 10))
