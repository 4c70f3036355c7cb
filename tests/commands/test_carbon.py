"""`lowtide carbon`, and a run on a live feed."""

import json

from tests.browser import opened
from tests.carbon import mocks
from tests.commands.puppets import Puppet, ledger
from tests.engine.rig import w

WIDE = "Local time;caiso;<b>&\n1.4.2021 23:00;100,5;7\n2.4.2021 0:00;;7\n2.4.2021 1:00;300;7\n"


def test_import_then_show(lowtide, tmp_path):
    (tmp_path / "wide.csv").write_text(WIDE)
    (tmp_path / "cut.csv").write_text("time,region,curtailed_mw\n2021-04-02T08:00Z,CISO,40")
    assert "--timezone" in lowtide("carbon import wide.csv --out t.csv").ends(1).stderr
    assert "also one of the files" in lowtide("carbon import wide.csv --out wide.csv").ends(1).stderr
    options = "--timezone america/los_angeles --curtailment cut.csv"
    assert "2 regions" in lowtide(f"carbon import wide.csv --out t.csv {options}").ends().stdout
    assert (tmp_path / "t.csv").read_text().splitlines()[-2:] == [
        "2021-04-02T06:00:00Z,CISO,100.50,unstated,unstated,3600",
        "2021-04-02T08:00:00Z,CISO,0.00,unstated,unstated,3600",
    ]
    shown = lowtide("carbon show t.csv --html t.html").ends().stdout
    assert "█ ▁" in shown and "CISO    2021-04-02T07:00:00Z  2021-04-02T08:00:00Z  1 h" in shown
    with opened(tmp_path / "t.html") as page:
        assert page.locator(".legendtext").all_text_contents() == ["<b>&", "CISO"]
    assert "nearest names are: CISO" in lowtide("carbon show t.csv --region CASIO").ends(1).stderr


def test_fetch_then_train_on_it(lowtide, tmp_path):
    with mocks.serving(mocks.eia) as eia:
        command = lowtide("carbon fetch --year 2021 --json --cache cache --url", eia.url).ends()
    assert [*json.loads(command.stdout)["regions"]] == ["CISO", "PJM"] and "Jul_Dec" in command.stderr
    assert (
        lowtide("carbon show eia-2021.csv.gz --region us-east-1 --json").summary()["regions"]["PJM"]["mean"]
        == 1043.26
    )


def test_a_run_on_a_live_feed_shows_the_fallback_in_its_ledger(
    lowtide, office, redis_url, tmp_path, monkeypatch
):
    monkeypatch.setenv("ELECTRICITY_MAPS_TOKEN", mocks.TOKEN)

    def germany_is_down(path, query, headers):
        return b"" if query["zone"] == "DE" else mocks.electricity_maps(path, query, headers)

    with mocks.serving(germany_is_down) as maps:
        feed = lowtide(
            "feed electricity-maps --region caiso --region DE --http 0 --redis", redis_url, "--url", maps.url
        )
        coordinator = office()
        feed.says("Publishing Electricity Maps live")
        coordinator.submit(carbon={"source": redis_url}, run={"min_clients": 2})
        with (
            Puppet(coordinator, "a", w(0), region="us-west-1") as a,
            Puppet(coordinator, "b", w(0), region="de") as b,
        ):
            a.send(a.job(), w(0))
            for puppet in (a, b):
                puppet.send(puppet.job(), w(1))
            rows = ledger(tmp_path / coordinator.ended()["folder"])
    assert {(row["region"], row["gco2_per_kwh"], row["intensity_kind"]) for row in rows} == {
        ("CISO", "200.0", "live, average, direct"),
        ("DE", "1000.0", "estimated"),
    }
    assert mocks.TOKEN not in feed.stderr
