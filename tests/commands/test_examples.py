"""The examples that need nothing more installed. test_installed.py runs the others."""

import csv
import shutil
import sys

import pytest

from tests.commands.conftest import ROOT
from tests.commands.puppets import ledger


@pytest.fixture
def simulated(lowtide, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return lambda name: lowtide(f"simulate examples/{name}/run.toml --out out --json").summary()


def sizes(summary):
    return [client["samples"] for client in summary["clients"]]


@pytest.mark.long
def test_image_folders(simulated, lowtide):
    lowtide("examples/image-folders/make_sites.py", launcher=[sys.executable]).ends()
    summary = simulated("image-folders")
    assert summary["accuracy"] > 0.85 and sum(sizes(summary)) + summary["score"]["samples"] == 1030
    assert sizes(summary) == sorted(set(sizes(summary)), reverse=True)


def test_regression_and_its_carbon_statement(simulated, tmp_path):
    summary = simulated("regression")
    assert summary["accuracy"] is None and summary["score"]["metrics"]["error_kw"] < 0.8
    assert len(set(sizes(summary))) == 6 and not summary["excluded"]
    assert not any("not judged" in client["reason"] for client in summary["clients"])
    rows = list(csv.DictReader((tmp_path / "out/statement.csv").read_text().splitlines()))
    for row in rows:
        jobs = [job for job in ledger(tmp_path / "out") if job["client"] == row["site"]]
        assert float(row["grams"]) == pytest.approx(sum(float(job["grams"]) for job in jobs))
        assert float(row["kwh"]) == pytest.approx(sum(float(job["energy_j"]) for job in jobs) / 3.6e6)
    assert sum(float(row["grams"]) for row in rows) == pytest.approx(summary["carbon_g"])


@pytest.mark.long
def test_selector(simulated, tmp_path):
    assert simulated("selector")["accuracy"] > 0.6
    assert max(float(j["gco2_per_kwh"]) for j in ledger(tmp_path / "out") if j["kind"] == "train") <= 250


@pytest.mark.long
def test_solar(simulated):
    summary = simulated("solar")
    assert summary["accuracy"] > 0.7 and summary["carbon_g"] == 0 < summary["energy_j"]
