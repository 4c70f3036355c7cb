"""The examples that need nothing more installed. test_installed.py runs the others."""

import csv
import re
import runpy
import shutil
import sys

import pytest
import torch

from lowtide import Site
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
def test_a_finished_run_is_exported_from_its_folder_and_outlives_a_changed_task(simulated, lowtide, tmp_path):
    simulated("regression")
    lowtide("export out --out models/model.pt").ends()
    lowtide("export out --file summary.json --out kept/").ends()
    assert torch.load(tmp_path / "models/model.pt")["0.weight"].shape == (64, 3)
    for wrong, message in {"nowhere": "no folder nowhere.", "0": "numbered from 1"}.items():
        assert message in lowtide(f"export {wrong}").ends(1).stderr

    site = tmp_path / "examples/regression/sites/clinic.csv"
    site.write_text("\n".join(site.read_text().splitlines()[:40]))
    assert "use a new folder" in lowtide("simulate examples/regression/run.toml --out out").ends().stderr
    assert (tmp_path / "out/summary.json").read_text() == (tmp_path / "kept/summary.json").read_text()


def test_a_sites_csv_as_people_save_it(tmp_path, monkeypatch):
    readings = runpy.run_path(ROOT / "examples/regression/task.py")["readings"]
    clean = (ROOT / "examples/regression/sites/clinic.csv").read_text()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sites").mkdir()

    def read(text):
        (tmp_path / "sites/a.csv").write_text(text)
        return readings(Site(name="a")).tensors[0].tolist()

    german, spaced = clean.replace(",", ";").replace(".", ","), clean.upper().replace(",", ", ")
    titled, padded = f"Of outdoor_c wind_m_s occupancy demand_kw\n{clean}", clean.replace("\n", ",\n")
    for text in (
        german,
        spaced,
        titled,
        padded,
        re.sub(r"(\w+_\w+)", r' "\1"', clean),
        clean.replace(",", "\t"),
        f"\ufeffHeat, 2026\n\n{clean}\n,,,\n",
    ):
        assert read(text) == read(clean)
    for row in ("6,2,1.9,0.50,9.8", "nan,1,1,1", "1,,1,1"):
        with pytest.raises(ValueError, match=r"sites/a\.csv, line 2"):
            read(clean.replace("\n", f"\n{row}\n", 1))
    with pytest.raises(ValueError, match="needs a header with outdoor_c"):
        read(clean.replace("_kw", "_kwh"))


@pytest.mark.long
def test_selector(simulated, tmp_path):
    assert simulated("selector")["accuracy"] > 0.6
    assert max(float(j["gco2_per_kwh"]) for j in ledger(tmp_path / "out") if j["kind"] == "train") <= 250


@pytest.mark.long
def test_solar(simulated):
    summary = simulated("solar")
    assert summary["accuracy"] > 0.7 and summary["carbon_g"] == 0 < summary["energy_j"]
