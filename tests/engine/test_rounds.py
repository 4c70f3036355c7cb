"""A run's life: its clock, its probing round, its commits and its restarts."""

import json
import sqlite3
from contextlib import closing

import pytest

from lowtide.energy import Profile
from lowtide.engine import Refused, Wait, membership
from lowtide.errors import LowtideError
from lowtide.run import Run
from lowtide.screening import Verdict
from lowtide.store import Store
from lowtide.tensors import digest
from tests.engine.rig import Heard, hello, running, setup_in, w

FEDSAG = {"aggregation": {"method": "fedsag"}}


def times(rig):
    return [record.time[11:19] for record in rig.heard.rounds]


def test_fedavg_weights_by_data_size(tmp_path):
    with running(tmp_path, w(1, 1), {"a": 10, "b": 30}) as rig:
        assert rig.round(a=w(4, 0), b=w(0, 8))["w"].tolist() == [2, 7]


def test_a_client_whose_score_is_left_out_is_named(tmp_path):
    with running(tmp_path, w(0), {"a": 10, "b": 10}, run={"rounds": 1}) as rig:
        rig.round(a=w(1), b=w(1))
        for job, accuracy in zip(
            sorted(rig.jobs().values(), key=lambda j: j.client), ["nan", 1], strict=True
        ):
            rig.answer(job, scored_samples=3, scores={"accuracy": float(accuracy)})
        rig.finish()
        assert rig.engine.state.score.clients == 1
        assert [problem[:31] for problem in rig.heard.problems] == ["a: its accuracy is not a number"]


def test_fedsag_by_hand(tmp_path):
    with running(tmp_path, w(0), dict.fromkeys("abcd", 10) | {"a": 99}, **FEDSAG) as rig:
        assert rig.round(a=w(4), b=w(8))["w"] == 0 / 4 + (4 + 8) / 2 == 6
        assert rig.round(a=w(2), c=w(12))["w"] == 6 + (4 + 8) / 4 + ((2 - 4) + (12 - 0)) / 2 == 14
        assert rig.round()["w"] == 14
        assert rig.round(b=w(1))["w"] == 14 + (2 + 8 + 12) / 4 + (1 - 8) == 12.5
    # One memory for each client that has trained, and nothing else.
    assert rig.kept_payloads() == 3


def test_rounds_keep_the_interval_unless_their_slowest_job_is_longer(tmp_path):
    for interval, expected in {
        "1m": ["00:00:00", "00:01:00", "00:02:00"],
        "0": ["00:00:00", "00:00:31", "00:01:02"],
    }.items():
        (folder := tmp_path / interval).mkdir()
        with running(folder, w(0), {"a": 10, "b": 30}, run={"rounds": 3, "interval": interval}) as rig:
            rig.finish()
        assert times(rig) == expected


def test_no_round_starts_after_the_deadline(tmp_path):
    with running(tmp_path, w(0), {"a": 10}, run={"deadline": "3h"}) as rig:
        rig.finish()
    assert times(rig) == ["00:00:00", "01:00:00", "02:00:00"]
    assert (rig.run.summary.ended_by, rig.run.summary.end) == ("deadline", "2021-01-08T02:00:12Z")


def test_scores_are_pooled_by_samples_and_say_what_they_cover(tmp_path):
    clients = {"a": {"heldout": 1}, "b": {"heldout": 3}, "c": {"heldout": 0}}
    with running(tmp_path, w(0), clients, run={"rounds": 1}) as rig:
        rig.round(a=w(0))
        jobs = rig.jobs()
        assert sorted(jobs) == ["a", "b"]
        rig.answer(jobs["a"], scores={"accuracy": 0.0, "auc": float("nan")})
        rig.answer(jobs["b"], scores={"accuracy": 1.0, "auc": 0.7})
        rig.finish()
    score = rig.run.summary.score
    assert (score.metrics, score.clients, score.samples) == (
        pytest.approx({"accuracy": 0.75, "auc": 0.7}),
        2,
        4,
    )


def test_the_gradient_norm_threshold_by_hand(tmp_path):
    clients, norms = {"a": 10, "b": 20, "c": 40}, {"a": 4.0, "b": 1.0, "c": 0.49}
    with running(tmp_path, w(0), clients, screening={"method": "gradient-norm"}, run={"rounds": 2}) as rig:
        for name, job in rig.jobs().items():
            assert (job.kind, job.steps) == ("probe", 2 * -(-clients[name] // 32))
            rig.answer(job, gradient_rms=norms[name])
        rig.finish()
    summary = rig.run.summary
    assert [client.probe_score for client in summary.clients] == pytest.approx([40, 20, 19.6])
    assert summary.excluded == ["c"] and "19.6 is below 20" in summary.clients[2].reason
    assert [record.clients for record in rig.heard.rounds] == [["a", "b"]] * 2
    assert summary.score.clients == 3


def test_a_selector_goes_without_probes_that_would_eat_its_budget(tmp_path):
    sections = {"carbon": {"budget": "10 g"}, "run": {"rounds": 4}, "selection": {"policy": "oort-budget"}}
    with running(tmp_path, w(0), dict.fromkeys("abcd", 10), **sections) as rig:
        rig.finish()
        assert {entry.job.kind for entry in rig.run.store.entries()} == {"snapshot", "train", "evaluate"}


def test_probes_are_not_priced_with_a_download_that_nobody_needs(tmp_path):
    """Each takes 3 g, and the model would take as much again."""
    model, slow = w(*[0] * 100), Profile(watts=3600, gflops=3, mbit_s=1e-4)
    holding = {"held_digest": digest(model["w"].tobytes())}
    with running(tmp_path, model, {}, carbon={"budget": "30 g"}, selection={"policy": "oort-budget"}) as rig:
        for name in "ab":
            rig.run.join(hello(name, model, profile=slow).model_copy(update=holding))
            rig.online.add(name)
        assert [job.kind for job in rig.jobs().values()] == ["probe", "probe"]


def test_a_job_counts_once(tmp_path):
    with running(tmp_path, w(0), {"a": 10, "b": 10}) as rig:
        jobs = rig.jobs()
        assert rig.answer(jobs["a"], w(2)) and not rig.answer(jobs["a"], w(100))
        rig.answer(jobs["b"], w(4))
        rig.jobs()
        assert not rig.answer(jobs["b"], w(100))
        assert (rig.model["w"], rig.engine.ledger.totals.carbon_g) == (3, pytest.approx(2.2))


def test_a_job_names_the_last_committed_one_and_never_a_refused_one(tmp_path):
    with running(tmp_path, w(0), {"a": 10, "b": 10}) as rig:
        first = rig.jobs()["a"]
        rig.round(a=w(1), b=w(1))
        rig.round(a=w(float("nan")), b=w(1))
        assert (first.committed_job, rig.jobs()["a"].committed_job) == (0, first.id)


def test_a_restart_reissues_the_open_jobs_and_keeps_the_settled_ones(tmp_path):
    clients = dict.fromkeys("abc", 10)
    with running(tmp_path, w(0), clients, **FEDSAG) as rig:
        rig.round(a=w(3), b=w(3), c=w(3))
        before = rig.jobs()
        rig.answer(before.pop("a"), w(6))
        reserved_g = rig.engine.ledger.reserved_g
    assert not rig.run.summary.finished
    with running(tmp_path, w(0), clients, **FEDSAG) as rig:
        assert (rig.jobs(), rig.engine.ledger.reserved_g) == (before, reserved_g)
        assert rig.round(b=w(6), c=w(6))["w"] == 9
    lines = (tmp_path / "out/rounds.jsonl").read_text().splitlines()
    assert [json.loads(line)["round"] for line in lines] == [1, 2]


def test_a_commit_that_fails_midway_leaves_the_round_before_it(tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("disk full")

    with running(tmp_path, w(0), {"a": 10, "b": 10}, **FEDSAG) as rig:
        rig.round(a=w(2), b=w(2))
        for job in rig.jobs().values():
            rig.answer(job, w(4))
        with monkeypatch.context() as patch, pytest.raises(OSError, match="disk full"):
            patch.setattr(Store, "_put_state", full_disk)
            rig.jobs()
    with running(tmp_path, w(0), {}, **FEDSAG) as rig:
        assert (rig.engine.state.round, rig.model["w"], rig.engine.keeper.arrays["remembered"]) == (1, 2, 4)
        rig.online = {"a", "b"}
        rig.jobs()
        assert (rig.engine.state.round, rig.model["w"], rig.engine.keeper.arrays["remembered"]) == (2, 6, 8)


class InTurn:
    def __init__(self, first: int):
        self.first = first

    def select(self, view):
        turn = view.state["turn"] = view.state.get("turn", self.first - 1) + 1
        return [view.candidates[turn % len(view.candidates)]]


def test_a_custom_selector_gets_its_options_and_keeps_its_state_over_restarts(tmp_path):
    chosen = []
    for _ in range(4):
        with running(
            tmp_path, w(0), dict.fromkeys("abc", 10), selection={"policy": f"{__name__}:InTurn", "first": 1}
        ) as rig:
            ((name, job),) = rig.jobs().items()
            rig.answer(job)
            chosen.append(name)
    assert chosen == ["b", "c", "a", "b"]


class Nobody:
    def judge(self, probes, state):
        return {probe.client: Verdict(keep=False, reason="no") for probe in probes}


def test_a_screen_that_excludes_everyone_is_an_error(tmp_path):
    with (
        running(tmp_path, w(0), {"a": 10}, screening={"method": f"{__name__}:Nobody"}) as rig,
        pytest.raises(LowtideError, match="excluded every client"),
    ):
        rig.finish()


def test_with_nobody_online_the_run_waits_and_says_so(tmp_path):
    with running(tmp_path, w(0), {"a": 10}) as rig:
        rig.answer(rig.jobs()["a"])
        assert rig.run.advance(set()) == Wait("an agent to connect")
        assert (rig.run.status.waiting_for, rig.run.status.round) == ("an agent to connect", 1)


def test_a_run_stops_once_every_client_fails(tmp_path):
    with (
        running(tmp_path, w(0), {"a": 10, "b": 10}) as rig,
        pytest.raises(LowtideError, match=r"every client.*NaN"),
    ):
        rig.round(a=w(float("nan")), b=w(float("nan")))


def test_an_unknown_region_is_refused_with_the_near_name(tmp_path):
    with running(tmp_path, w(0), {}) as rig, pytest.raises(Refused, match="The nearest names are: flat"):
        rig.run.join(hello("a", w(0), region="flta"))


def test_a_folder_takes_one_process_one_run_and_no_later_format(tmp_path):
    def reopen(**sections):
        with Run(setup_in(tmp_path, **sections), Heard(), durable=False):
            pass

    with running(tmp_path, w(0), {"a": 10}) as rig:
        rig.round(a=w(1))
        with pytest.raises(LowtideError, match="Another Lowtide process"):
            reopen()
    ledger = (tmp_path / "out/ledger.csv").read_bytes()
    with pytest.raises(LowtideError, match=r"other settings \(run.seed\)"):
        reopen(run={"seed": 1})
    reopen(run={"job_timeout": "1m"})
    with closing(sqlite3.connect(tmp_path / "out/state/run.db")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(LowtideError, match="format 99"):
        reopen()
    assert (tmp_path / "out/ledger.csv").read_bytes() == ledger


def test_someone_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/model.safetensors").write_text("precious")
    with pytest.raises(LowtideError, match="already there"):
        Run(setup_in(tmp_path), Heard(), durable=False)
    assert [path.read_text() for path in (tmp_path / "out").iterdir()] == ["precious"]


def test_a_deadline_that_cuts_the_run_short_still_spreads_the_whole_budget(tmp_path):
    sections = {"run": {"deadline": "10h"}, "carbon": {"budget": "30 g"}, "selection": {"policy": "planner"}}
    with running(tmp_path, w(0), dict.fromkeys("abcd", 10), **sections) as rig:
        rig.finish()
    assert rig.run.summary.rounds == 10 and 28 < rig.run.summary.carbon_g <= 30


def test_a_score_leaves_out_clients_whose_metric_is_not_a_number(tmp_path):
    with running(tmp_path, w(0), {"a": 10, "b": 10}, run={"rounds": 1}) as rig:
        rig.round(a=w(0))
        rig.answer(rig.jobs()["a"], scores={"accuracy": float("nan")})
        rig.finish()
    assert (rig.run.summary.score.clients, rig.run.summary.accuracy) == (1, 0.5)


def test_a_final_evaluation_that_nobody_answers_is_asked_for_again(tmp_path):
    with running(tmp_path, w(0), {"a": 10}, run={"rounds": 1}) as rig:
        rig.round(a=w(0))
        rig.run.lose(rig.jobs()["a"].id, "silent")
        rig.finish()
    assert rig.run.summary.accuracy == 0.5


def test_a_client_that_left_before_the_start_does_not_fix_the_task(tmp_path):
    with running(tmp_path, w(0, 0), {"wrong": 10}) as rig:
        membership.keep_only(rig.engine, set())
        rig.run.join(hello("a", w(0)))
        assert list(rig.engine.clients) == ["a"]


def test_a_client_whose_probe_is_not_a_number_is_excluded(tmp_path):
    with running(tmp_path, w(0), {"a": 10, "b": 10}, screening={"method": "gradient-norm"}) as rig:
        rig.answer(rig.jobs()["a"], gradient_rms=float("nan"))
        rig.finish(until_round=1)
    assert rig.run.summary.excluded == ["a"]
