"""What the start of a run, and an audit, are taken to cost when clients lack the model."""

import re

import pytest

from lowtide import codec
from lowtide.energy import Profile
from lowtide.errors import LowtideError
from lowtide.ledger import MARGIN
from lowtide.tensors import digest, to_safetensors
from lowtide.units import parse_grams
from tests.engine.rig import hello, running, w

# Its work is almost free, and a model of one value takes 32 s to move.
SLOW = Profile(watts=3600, gflops=3e3, mbit_s=1e-6)
DOWNLOAD_G = 3.2 * MARGIN
# This model takes as long on this link, and a sparse broadcast of it a small part of that.
LARGE, THIN = w(*[0] * 100_000), Profile(watts=3600, gflops=3e3, mbit_s=0.1)
SPARSE = {"method": "fixed", "sparsity": 0.99}
SCORING, PROBING = "scoring the first model", "the probing round"


def join(rig, name, builds, **about):
    built = digest(w(builds)["w"].tobytes())
    rig.run.join(hello(name, w(0), **about).model_copy(update={"held_digest": built, "first_digest": built}))
    rig.online.add(name)


def sections(*steps, **run):
    screening = {"method": "gradient-norm" if PROBING in steps else "off"}
    return {"run": {"score_initial_model": SCORING in steps} | run, "screening": screening}


def needs_g(rig):
    with pytest.raises(LowtideError, match="too small to train at all") as refusal:
        rig.run.advance(rig.online)
    parts = re.findall(r"(\S+ \S+) for ([a-z ]+)", str(refusal.value))
    return {what: parse_grams(cost) for cost, what in parts}


@pytest.mark.parametrize("steps", [[SCORING], [PROBING], [SCORING, PROBING]])
@pytest.mark.parametrize(("file", "lacking"), [(None, 2), (5, 2), (6, 4), (7, 5)])
def test_the_first_model_is_priced_once_for_each_client_that_lacks_it(tmp_path, steps, file, lacking):
    (tmp_path / "first").write_bytes(to_safetensors(w(file or 0)))
    run = {"initial_model": "first"} if file else {}
    with running(tmp_path, w(0), {}, carbon={"budget": "1 g"}, **sections(*steps, **run)) as rig:
        for name, builds in zip("abcde", [4, 5, 5, 5, 6], strict=True):
            join(rig, name, builds, profile=SLOW)
        needs = needs_g(rig)
    assert sum(needs[step] for step in steps) == pytest.approx(lacking * DOWNLOAD_G, abs=0.1)


def test_fetching_is_priced_from_a_client_that_would_be_asked(tmp_path):
    with running(tmp_path, w(0), {}, carbon={"budget": "3 g"}) as rig:
        join(rig, "a", 1, profile=SLOW)
        join(rig, "b", 1, profile=SLOW)
        join(rig, "z", 7)
        assert needs_g(rig)["the first model"] == pytest.approx(DOWNLOAD_G)


@pytest.mark.parametrize("step", [SCORING, PROBING])
def test_a_client_beyond_belief_cannot_price_the_run_out_of_starting(tmp_path, step):
    fleet = dict.fromkeys("abcd", 10) | {"z": {"profile": Profile(watts=3600, gflops=1e-4, mbit_s=1e9)}}
    with running(tmp_path, w(0), fleet, carbon={"budget": "100 g"}, **sections(step, rounds=1)) as rig:
        rig.finish()
        assert {entry.job.client for entry in rig.entries("train")} == set("abcd")


def test_an_audit_counts_the_downloads_of_newcomers_against_its_share_of_the_budget(tmp_path):
    about = {"profile": THIN, "heldout": 0}
    options = {
        "compression": SPARSE,
        "screening": {},
        "carbon": {"budget": "60 g"},
        "run": {"rounds": 30},
    }
    with running(tmp_path, LARGE, dict.fromkeys("abcde", about), **options) as rig:
        rig.finish(until_round=2)
        open_jobs = rig.jobs()
        for name in "fghijk":
            rig.run.join(hello(name, LARGE, **about))
            rig.online.add(name)
        for job in open_jobs.values():
            rig.answer(job)
        assert {job.kind for job in rig.jobs().values()} == {"audit"}
        reserved_g = rig.engine.step_g()
        assert DOWNLOAD_G < reserved_g <= (reserved_g + rig.engine.ledger.available_g()) / 4


def test_a_first_sender_that_the_budget_cannot_cover_is_passed_over(tmp_path):
    with running(tmp_path, w(0), {}, carbon={"budget": "3 g"}) as rig:
        join(rig, "a", 1, profile=SLOW, heldout=0)
        join(rig, "b", 2)
        assert [job.client for job in rig.run.advance(rig.online)] == ["b"]


def from_a_file(folder, budget, *steps, exclude=()):
    folder.mkdir(exist_ok=True)
    (folder / "first").write_bytes(to_safetensors(LARGE))
    options = sections(*steps, initial_model="first", rounds=1) | {"carbon": {"budget": budget}}
    options["screening"]["exclude"] = list(exclude)
    return running(
        folder, LARGE, {name: {"profile": THIN} for name in "abcde"}, compression=SPARSE, **options
    )


@pytest.mark.parametrize(("step", "kind"), [(SCORING, "evaluate"), (PROBING, "probe")])
def test_a_budget_for_one_download_each_reaches_the_whole_fleet(tmp_path, step, kind):
    with from_a_file(tmp_path, f"{6 * DOWNLOAD_G} g", step) as rig:
        assert [job.kind for job in rig.jobs().values()] == [kind] * 5


def test_the_one_training_job_includes_its_download(tmp_path):
    upload = codec.largest_payload(codec.describe(codec.encode(LARGE)), SPARSE["sparsity"], 32)
    moved_g = DOWNLOAD_G * (1 + upload / LARGE["w"].nbytes)
    with from_a_file(tmp_path, "6 g") as rig:
        assert needs_g(rig)["one training job"] == pytest.approx(moved_g, abs=0.01)


@pytest.mark.parametrize("exclude", ["", "cde"])
@pytest.mark.parametrize("steps", [[], [SCORING], [PROBING], [SCORING, PROBING]])
def test_the_sum_that_a_refusal_names_is_the_least_that_trains(tmp_path, steps, exclude):
    with from_a_file(tmp_path / "tiny", "1 g", *steps, exclude=exclude) as rig:
        least_g = sum(needs_g(rig).values())
    with from_a_file(tmp_path / "under", f"{0.99 * least_g} g", *steps, exclude=exclude) as rig:
        assert sum(needs_g(rig).values()) == least_g
    with from_a_file(tmp_path / "over", f"{1.01 * least_g} g", *steps, exclude=exclude) as rig:
        rig.finish()
        assert rig.engine.state.updates and rig.engine.state.score
