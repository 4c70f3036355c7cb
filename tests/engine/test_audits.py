"""When audits happen, what they cost, and what follows from their verdicts."""

from dataclasses import replace

import numpy as np
import pytest

from lowtide.engine.state import GONE_ROUNDS
from lowtide.errors import LowtideError
from lowtide.report.wording import headlines
from lowtide.screening import abstention
from tests.engine.rig import DEFAULTS, audit, hello, running, w, write_trace

SIX = dict.fromkeys("abcdef", 10)


def rounds_of(rig, kind, client):
    return [entry.job.round for entry in rig.entries(kind) if entry.job.client == client]


def reasons(rig):
    return {client.name: client.reason for client in rig.run.summary.clients}


def test_audits_come_ever_more_rarely_and_are_charged(tmp_path):
    with running(tmp_path, w(0), SIX, run={"rounds": 35}, **DEFAULTS) as rig:
        rig.finish()
        assert rounds_of(rig, "audit", "a") == [3, 9, 27]
        # Ten forward passes are a third of training on those samples.
        assert [entry.grams for entry in rig.entries("audit")] == pytest.approx([1 / 3] * 18)
    assert rig.run.summary.excluded == []


def test_a_bad_client_is_excluded_forgotten_and_readmitted_once_mended(tmp_path):
    with running(tmp_path, w(0), SIX, run={"rounds": 12}, **DEFAULTS) as rig:
        rig.losses["c"] = 9.0
        rig.finish(until_round=5)
        standing = rig.engine.state.standings["c"]
        assert (standing.excluded, standing.memory) == (True, None)
        assert standing.reason == "its loss is 9 against the fleet's 1, far beyond their spread"
        assert "c" not in rig.engine.state.aggregator["scales"]
        assert rig.kept_payloads() == 5
        rig.losses.clear()
        rig.finish()
        assert rounds_of(rig, "train", "c") == [1, 2, 3, 10, 11, 12]
    assert rig.run.summary.excluded == []
    assert [note for note in rig.heard.notes if note.startswith("c ")] == [
        "c is excluded: its loss is 9 against the fleet's 1, far beyond their spread.",
        "c is readmitted: its loss is 1 against the fleet's 1.",
    ]


def test_an_abstention_readmits_no_one(tmp_path):
    with running(tmp_path, w(0), SIX, run={"rounds": 12}, **DEFAULTS) as rig:
        rig.losses["c"] = 9.0
        rig.finish(until_round=5)
        rig.engine.rule(dict.fromkeys(SIX, abstention("it cannot tell")))
        standings = rig.engine.state.standings
        assert [name for name in SIX if standings[name].excluded] == ["c"]
        assert "far beyond" in standings["c"].reason and "cannot tell" in standings["a"].reason


@pytest.mark.parametrize(("rounds", "bad", "after"), [(30, "c", 7), (30, "", 10), (12, "c", 10)])
def test_an_early_exclusion_sends_the_model_back_to_its_start(tmp_path, rounds, bad, after):
    sections = DEFAULTS | {"run": {"rounds": rounds}, "training": {"schedule": "constant"}}
    with running(tmp_path, w(7), SIX, **sections) as rig:
        for _ in range(3):
            rig.round(**dict.fromkeys(SIX, w(1)))
    with running(tmp_path, w(7), SIX, **sections) as rig:
        rig.losses[bad] = 9.0
        assert rig.model["w"] == pytest.approx(10)
        for job in rig.jobs().values():
            rig.answer(job)
        rig.jobs()
    with running(tmp_path, w(7), SIX, **sections) as rig:
        assert rig.model["w"] == pytest.approx(after)
        assert bool(rig.engine.keeper.arrays) == (after == 10)
        assert rig.round(**dict.fromkeys(SIX, w(1)))["w"] == pytest.approx(after + 1)
    assert len(list((tmp_path / "out/state/models").iterdir())) == 3  # two checkpoints and the best


def test_late_joiners_are_audited_before_they_train(tmp_path):
    with running(tmp_path, w(0), SIX, run={"rounds": 20}, **DEFAULTS) as rig:
        rig.finish(until_round=12)
        for name in ("good", "bad"):
            rig.run.join(hello(name, w(0)))
        rig.online |= {"good", "bad"}
        rig.losses["bad"] = 9.0
        rig.finish()
        assert rounds_of(rig, "audit", "good") == [13]
        assert (rounds_of(rig, "train", "good")[0], rounds_of(rig, "train", "bad")) == (14, [])
    assert rig.run.summary.excluded == ["bad"]


def test_a_small_fleet_is_not_judged(tmp_path):
    with running(tmp_path, w(0), dict.fromkeys("abcd", 10), run={"rounds": 5}, **DEFAULTS) as rig:
        rig.losses["a"] = 9.0
        rig.finish()
        assert not rig.entries("audit")
    assert set(reasons(rig).values()) == {"not judged, since fewer than 5 clients were there to compare"}


def test_an_audit_does_not_eat_a_small_budget(tmp_path):
    with running(tmp_path, w(0), SIX, run={"rounds": 6}, carbon={"budget": "8 g"}, **DEFAULTS) as rig:
        rig.finish()
        assert not rig.entries("audit")
    assert reasons(rig)["a"] == "not judged, since an audit would take too much of the budget"
    assert "6 clients, 0 excluded, 6 not judged" in headlines(rig.run.summary)[2][2]


def test_a_budget_too_small_to_audit_everyone_audits_the_cheapest(tmp_path):
    write_trace(tmp_path, {"flat": lambda hour: 100, "coal": lambda hour: 1000})
    clients = SIX | {"x": {"region": "coal"}, "y": {"region": "coal"}}
    with running(tmp_path, w(0), clients, run={"rounds": 10}, carbon={"budget": "20 g"}, **DEFAULTS) as rig:
        rig.losses["c"] = 9.0
        rig.finish(until_round=4)
        assert [entry.job.client for entry in rig.entries("audit")] == list(SIX)
    assert rig.run.summary.excluded == ["c"] and reasons(rig)["x"].startswith("not judged")


def test_an_early_exclusion_is_looked_at_again_however_tight_the_budget(tmp_path):
    with running(tmp_path, w(0), SIX, run={"rounds": 20}, carbon={"budget": "20 g"}, **DEFAULTS) as rig:
        rig.losses["c"] = 9.0
        rig.finish(until_round=8)
        rig.losses.clear()
        rig.finish()
        assert rounds_of(rig, "audit", "c") == [4, 12]
    assert rig.run.summary.excluded == []


def test_nobody_waits_long_for_an_audit_that_does_not_come(tmp_path):
    clients = {f"c{n:03}": 10 for n in range(150)}
    sections = DEFAULTS | {"run": {"rounds": 14, "clients_per_round": 5}}
    with running(tmp_path, w(0), clients, **sections) as rig:
        rig.finish(until_round=13)
        unjudged = {name for name, s in rig.engine.state.standings.items() if s.audited_round is None}
        assert len(unjudged) == 50 and not unjudged & {
            e.job.client for e in rig.entries("train") if e.job.round < 14
        }
        assert unjudged & rig.jobs().keys()
    assert {reasons(rig)[name] for name in unjudged} == {"not judged, since it is still waiting for an audit"}


def test_an_audit_of_another_shape_does_not_stop_the_screen(tmp_path):
    def classes(width):
        centres = np.eye(2, width, dtype="f")
        return replace(audit(), classes=np.array([0, 1]), counts=np.array([5, 5]), centres=centres).to_bytes()

    with running(tmp_path, w(0), SIX, run={"rounds": 4}, **DEFAULTS) as rig:
        rig.finish(until_round=3)
        for name, job in rig.jobs().items():
            rig.answer(job, payload=classes(3 if name == "a" else 2))
        rig.finish()
    assert reasons(rig)["a"].startswith("not judged") and reasons(rig)["b"].startswith("its labels fit")


def test_the_operator_overrules_the_screen_even_midway(tmp_path):
    sections = DEFAULTS | {"run": {"rounds": 12}}
    with running(tmp_path, w(0), SIX, **sections) as rig:
        rig.losses["c"] = 9.0
        rig.finish(until_round=5)
    with running(tmp_path, w(0), SIX, **sections | {"screening": {"keep": ["c"], "exclude": ["a"]}}) as rig:
        rig.losses["c"] = 9.0
        rig.finish()
        assert (rounds_of(rig, "train", "c")[-1], rounds_of(rig, "train", "a")[-1]) == (12, 6)
    assert rig.run.summary.excluded == ["a"]
    assert reasons(rig)["a"] == reasons(rig)["c"] == "the operator decided"


def test_overruling_a_client_that_a_made_up_fleet_lacks_is_an_error(tmp_path):
    with (
        pytest.raises(
            LowtideError, match=r"screening.keep: .* no client 'client-3'. Did you mean 'client-03'"
        ),
        running(tmp_path, w(0), {}, made_up=True, screening={"keep": ["client-3"]}),
    ):
        pass


@pytest.mark.parametrize(
    "payload",
    [
        b"junk",
        audit(float("nan")).to_bytes(),
        replace(
            audit(), classes=np.array([0]), counts=np.array([99]), centres=np.zeros((1, 2), "f")
        ).to_bytes(),
        replace(
            audit(), classes=np.array([0]), counts=np.array([5]), centres=np.full((1, 2), 9, "f")
        ).to_bytes(),
    ],
    ids=["junk", "nan", "too many samples", "outside the ball"],
)
def test_an_impossible_audit_is_refused_and_the_rest_are_judged(tmp_path, payload):
    with running(tmp_path, w(0), SIX, run={"rounds": 4}, **DEFAULTS) as rig:
        rig.losses["c"] = 9.0
        rig.finish(until_round=3)
        assert rig.answer(rig.jobs()["a"], payload=payload).outcome == "refused"
        rig.finish()
    assert (rig.run.summary.excluded, reasons(rig)["a"]) == (["c"], "not judged, since its audit failed")


def test_a_client_that_stays_away_is_forgotten(tmp_path):
    sections = DEFAULTS | {"run": {"rounds": 60, "interval": "1m"}}
    with running(tmp_path, w(0), {"a": 10, "b": 10}, **sections) as rig:
        rig.finish(until_round=1)
        rig.online = {"a"}
        rig.finish(until_round=GONE_ROUNDS)
        assert rig.engine.state.standings["b"].memory
        rig.finish(until_round=GONE_ROUNDS + 3)
        assert rig.engine.state.standings["b"].memory is None
