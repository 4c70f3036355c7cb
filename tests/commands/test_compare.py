"""`lowtide compare`, and work on a Ray cluster."""

import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean

import pytest

from lowtide import runfile
from lowtide.comparison.arms import arms
from lowtide.comparison.fingerprint import fingerprint
from lowtide.comparison.results import Estimate
from tests.browser import opened
from tests.commands.conftest import ROOT
from tests.commands.test_failures import error_of
from tests.commands.test_training import outputs
from tests.conftest import unavailable
from tests.manual import shown


@pytest.fixture
def regression(tmp_path):
    shutil.copytree(ROOT / "examples/regression", tmp_path, dirs_exist_ok=True)
    path = tmp_path / "run.toml"
    path.write_text(path.read_text().replace("rounds = 30", "rounds = 12"))
    return path


def test_a_named_arm_borrows_nothing_from_the_run_file(regression):
    mine = ["selection.wait=false", "aggregation.method=fedsag", "training.proximal=0.1"]
    (arm,) = arms(["Oort"], [])
    settings = runfile.load(regression, [*mine, *arm.overrides])
    methods = settings.screening.method, settings.selection.policy, settings.aggregation.method
    assert (methods, settings.selection.options) == (("off", "oort", "fedavg"), {})
    assert (settings.carbon.budget.share, settings.training.proximal) == (None, 0.1)


def test_varied_keys_multiply_and_keep_their_own_commas():
    found = arms([], ["fleet.links_mbit_s=[1,2],[3]", "carbon.budget=1 g, 20%"])
    assert [arm.overrides for arm in found] == [
        [f"fleet.links_mbit_s={links}", f"carbon.budget={budget}"]
        for links in ("[1,2]", "[3]")
        for budget in ("1 g", "20%")
    ]


def test_the_standard_error_by_hand():
    assert Estimate.of([1, 2, 6]).text(1, "+.3f") == "+3.000 ± 1.528"


def test_a_changed_task_file_is_another_trial(regression, tmp_path):
    def name():
        return fingerprint(runfile.load(regression), tmp_path / "out")

    before = name()
    assert name() == before
    (tmp_path / "task.py").write_text("task = None")
    assert name() != before


@pytest.mark.long
def test_arms_are_paired_resumed_and_charted(lowtide, regression, tmp_path):
    line = "compare run.toml --arm oort,lowtide --out out --seeds"
    first = lowtide(f"{line} 1").ends()
    assert "2/2" in first.stderr and "100.0%" in first.stdout
    second = lowtide(f"{line} 2 --json")
    oort, ours = second.summary()["arms"]
    assert "2/2" in second.stderr and "seed 0" not in second.stderr
    assert ours["difference"]["mean"] == pytest.approx(fmean(ours["scores"]) - fmean(oort["scores"]))
    assert 0.2 < ours["carbon_share"] < 0.8

    # Being watched changes nothing, and the last point is the final model's score.
    alone = lowtide("simulate run.toml --out alone --json").summary()
    trials = [json.loads(path.read_text()) for path in tmp_path.glob("out/trials/*/trial.json")]
    (same,) = (trial for trial in trials if trial["summary"]["settings"] == alone["settings"])
    assert same["summary"] == alone
    assert same["curve"][-1]["score"] == pytest.approx(alone["score"]["metrics"]["error_kw"])

    with opened(tmp_path / "out/compare.html", 390) as page:
        page.wait_for_selector("#chart-2 .scatterlayer .trace")
        assert page.locator(".scatterlayer .trace").count() == 4
        assert page.locator("td:first-child").all_inner_texts() == ["oort", "lowtide"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "Say what to compare"),
        ("--arm ort", "Did you mean 'oort'?"),
        ("--vary rounds=1,2", "section.key=A,B"),
        ("--vary selection.policy=age,ort", "Did you mean 'oort'?"),
        ("--vary task.data=absent.npz --seeds 1", "task.data=absent.npz, seed 0: "),
    ],
)
def test_a_wrong_comparison(lowtide, options, cause):
    assert cause in error_of(lowtide(f"compare run.toml {options}"))


# Ray listens on every interface, so it gets a network with only loopback. Its processes end with the shell.
ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "--pid",
    "--fork",
    "--kill-child",
    "--mount-proc",
    "sh",
    "-ec",
]
ON_RAY = f"""
ip link set lo up
{shown("docs/comparing.md", "ray get-auth-token")} >/dev/null
{shown("docs/comparing.md", "ray start")} --port 6390 --num-cpus 2 --include-dashboard false \
    --object-store-memory 100000000 --temp-dir "$(mktemp -d)"
{shown("docs/comparing.md", "lowtide compare run.toml --arm oort,lowtide --ray")} --seeds 1 --out compared
{shown("docs/comparing.md", "lowtide simulate")} --ray 127.0.0.1:6390
"""


@pytest.mark.long
def test_ray_gives_the_same_results(lowtide, regression, tmp_path):
    if not (find_spec("ray") and shutil.which("unshare") and shutil.which("ip")):
        unavailable("needs Ray, unshare and ip")
    if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        unavailable("needs leave to make namespaces")
    here = lowtide("simulate run.toml --out here --json").summary()
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        [*ISOLATED, ON_RAY],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "HOME": str(tmp_path)},
        capture_output=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr.decode()
    assert outputs(tmp_path / "runs/a") == outputs(tmp_path / "here")
    trials = tmp_path.glob("compared/trials/*/trial.json")
    assert here in [json.loads(trial.read_text())["summary"] for trial in trials]
