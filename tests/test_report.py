"""The run folder's files as people open them: the report in a browser, the ledger in a spreadsheet."""

import csv

import pytest

from tests.browser import opened
from tests.engine.rig import DEFAULTS, running, w

NAMES = ["</script><b>bold</b>", '=1+1,"x"', "plain"]


@pytest.fixture
def out(tmp_path):
    sections = {"run": {"rounds": 4}, "screening": {"method": "gradient-norm"}, "carbon": {"budget": "1 kg"}}
    with running(tmp_path, w(0), dict(zip(NAMES, [10, 10, 2], strict=True)), **sections) as rig:
        rig.finish()
    return tmp_path / "out"


def test_names_stay_text_in_the_ledger(out):
    rows = csv.DictReader((out / "ledger.csv").read_text().splitlines())
    assert {row["client"] for row in rows} == {NAMES[0], f"'{NAMES[1]}", "plain"}


@pytest.mark.parametrize("width", [1200, 390])
def test_the_report_draws_its_charts_offline(out, width):
    with opened(out / "report.html", width) as page:
        page.wait_for_selector("#chart-6 .bars .point")

        assert page.locator(".js-plotly-plot").count() == 6
        assert page.locator("#chart-3 .scatterlayer .point").count() == 4 * 2
        assert sorted(page.locator("#chart-3 .ytick text").all_text_contents()) == [
            f"{name} · flat" for name in NAMES
        ]
        assert page.locator("#chart-6 .bars .point").count() == 3
        assert page.locator("td:first-child").all_inner_texts() == NAMES
        assert "is below" in page.locator("tr.excluded").inner_text()
        assert page.locator(".figure").all_inner_texts()[:3] == ["50.0%", "15.7 g of 1 kg", "4"]


def test_the_report_charts_audits_and_gives_their_reasons(tmp_path):
    with running(tmp_path, w(0), dict.fromkeys("abcdef", 10), run={"rounds": 4}, **DEFAULTS) as rig:
        rig.losses["c"] = 9.0
        rig.finish()
    with opened(tmp_path / "out/report.html") as page:
        page.wait_for_selector("#chart-6 .bars .point")
        assert page.evaluate("document.getElementById('chart-6').data.map(bars => bars.y)") == [
            [1] * 5,
            [pytest.approx(1 / 9)],
        ]
        assert "its loss is 9" in page.locator("tr.excluded").inner_text()


def test_the_carbon_statement_says_where_its_figures_came_from(out):
    with opened(out / "statement.html", 390) as page:
        assert page.locator(".figure").first.inner_text() == "15.7 g CO₂"
        sites = page.locator("section", has_text="By site").locator("td:first-child")
        assert sites.all_inner_texts() == NAMES
        text = page.locator("body").inner_text()
        assert all(words in text for words in ("modelled: ", "replayed: ", "Saving, an estimate", "Left out"))
        assert "measured: " not in text
    assert f"'{NAMES[1]}" in [row[0] for row in csv.reader((out / "statement.csv").read_text().splitlines())]
