"""The live providers and EIA's download, against local mock servers and a real Redis."""

import asyncio
import os
import time

import pytest

from lowtide.carbon.forecast import forecast
from lowtide.errors import LowtideError
from lowtide.units import HOUR_S
from lowtide_feed import live, web
from lowtide_feed.eia import fetch_year
from lowtide_feed.opening import open_supply
from lowtide_feed.providers import watttime
from lowtide_feed.settings import FeedSettings
from tests.carbon import mocks
from tests.carbon.test_feed_service import running, status_once

LB = 0.45359237


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    for module, name, value in [
        (web, "FIRST_PAUSE_S", 0.001),
        (live, "POLL_S", 0.05),
        (live.Live, "tick_s", 0.02),
        (watttime, "SPACING_S", 0),
        (watttime, "LOGIN_SPACING_S", 0),
    ]:
        monkeypatch.setattr(module, name, value)
    monkeypatch.setenv("ELECTRICITY_MAPS_TOKEN", mocks.TOKEN)
    monkeypatch.setenv("WATTTIME_USER", mocks.USER)
    monkeypatch.setenv("WATTTIME_PASSWORD", mocks.PASSWORD)


@pytest.fixture
def maps():
    with mocks.serving(mocks.electricity_maps) as mock:
        yield mock


@pytest.fixture
def watt():
    with mocks.serving(mocks.WattTime()) as mock:
        yield mock


@pytest.fixture
def feed(redis_url, opened):
    """Runs a feed until its status holds, and gives that with the grid that a reader then sees."""

    def run(provider, mock, regions, *holds):
        supply = open_supply(provider, regions, speed=None, start_s=None, url=mock.url)

        async def scenario():
            async with running(FeedSettings(supply=supply, redis_url=redis_url, http="0")) as http:
                for one in holds or [lambda status: True]:
                    status = await status_once(http, one)
                source = opened(redis_url)
                return status, source.grid(source.now())

        return asyncio.run(scenario())

    return run


def test_electricity_maps(feed, maps):
    status, grid = feed("electricity-maps", maps, ["us-west-1", "de"], lambda _: maps.count("history") > 4)
    assert abs(grid.time_s - time.time()) < 600 and str(grid.provenance) == "live, average, direct"
    assert {region: reading.gco2_per_kwh for region, reading in grid.readings.items()} == {
        "CISO": 200,
        "DE": 200,
    }
    assert forecast(grid, "CISO").tolist() == [200] + [50] * 23
    assert status["entries_published"] <= 2 * 25


def test_a_plan_with_no_forecast_is_asked_for_one_only_once(feed, maps):
    maps.faults["forecast"] = [401]
    status, grid = feed("electricity-maps", maps, ["DE"], lambda _: maps.count("history") > 2)
    assert (maps.count("forecast"), status["region_problems"]) == (1, {})
    assert forecast(grid, "DE") == pytest.approx([200] * 24)


def test_life_cycle_figures_are_labelled_and_never_mixed_with_direct_ones(feed, maps):
    def answer(kind):
        return mocks.electricity_maps(
            "", {"zone": "DE", "emissionFactorType": kind}, {"auth-token": mocks.TOKEN}
        )

    maps.faults["history"] = [answer("lifecycle")] + [answer("direct")] * 1000
    status, grid = feed("electricity-maps", maps, ["DE"], lambda status: status["region_problems"])
    assert "not life-cycle" in status["region_problems"]["DE"]
    assert (grid.provenance.scope, grid.reading("DE").gco2_per_kwh) == ("life-cycle", 260)


def test_watttime_with_a_token_that_is_cancelled(feed, watt):
    def cancel(_):
        watt.answer.logins += 1
        return True

    status, grid = feed("watttime", watt, ["us-west-1"], cancel, lambda _: watt.answer.logins == 3)
    reading = grid.reading("CAISO_NORTH")
    assert (reading.gco2_per_kwh, reading.week_low) == pytest.approx((1000 * LB, 800 * LB))
    assert forecast(grid, "CAISO_NORTH")[1:] == pytest.approx([100 * LB] * 23)
    assert (str(grid.provenance), watt.count("historical"), status["region_problems"]) == (
        "live, marginal, direct",
        1,
        {},
    )


def test_watttimes_present_does_not_wait_for_its_history(feed, watt):
    watt.faults["historical"] = [504] * 99
    assert feed("watttime", watt, ["CAISO_NORTH"])[1].reading("CAISO_NORTH").known


def test_a_token_is_renewed_before_it_expires(feed, watt, monkeypatch):
    monkeypatch.setattr(watttime, "TOKEN_S", 0)
    feed("watttime", watt, ["CAISO_NORTH"], lambda _: watt.count("forecast") > 2)
    assert watt.answer.logins > watt.count("forecast") > 2


@pytest.mark.parametrize(
    ("provider", "variable", "region", "message"),
    [
        (
            "electricity-maps",
            "ELECTRICITY_MAPS_TOKEN",
            "DE",
            "answered 401 Unauthorized. Check ELECTRICITY_MAPS",
        ),
        ("electricity-maps", "UNUSED", "nowhere", "NOWHERE: Electricity Maps answered 404"),
        ("watttime", "WATTTIME_PASSWORD", "CAISO_NORTH", "answered 403 Forbidden. Check WATTTIME_USER"),
        ("watttime", "UNUSED", "PJM_DC", "PJM_DC: WattTime answered 403"),
    ],
)
def test_a_refusal_at_the_start_ends_the_feed(
    feed, maps, watt, monkeypatch, provider, variable, region, message
):
    monkeypatch.setenv(variable, "wrong-s3cret")
    mock = watt if provider == "watttime" else maps
    with pytest.raises(LowtideError, match=message) as refusal:
        feed(provider, mock, [region])
    assert len(mock.asked) <= 2 and "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (503, "503 Service Unavailable"),
        ((429, {"retry-after": "0"}), "429 Too Many Requests"),
        (mocks.HANG, "no answer in"),
        (mocks.DRIBBLE, "no answer in"),
        (mocks.CUT, "Cannot get an answer"),
    ],
)
def test_tries_are_bounded(maps, monkeypatch, fault, cause):
    monkeypatch.setattr(web, "TIMEOUT_S", 0.2 if fault in (mocks.HANG, mocks.DRIBBLE) else 20)
    maps.faults["history"] = [fault] * 9
    with pytest.raises(web.Unavailable, match=cause):
        asyncio.run(web.Service("It", maps.url).get("/history", {}, {}))
    assert len(maps.asked) == web.TRIES


def test_a_service_that_throttles_is_left_alone(feed, maps):
    maps.faults["history"] = [(429, {"retry-after": "900"})]
    status, grid = feed("electricity-maps", maps, ["DE", "CISO"])
    assert len(maps.asked) == 1 and "too many requests" in status["region_problems"]["CISO"]
    assert (grid.kind("DE"), grid.reading("DE").gco2_per_kwh) == ("estimated", 1000)


@pytest.mark.parametrize("fault", [401, 500, b"<html>", {"zone": "DE", "history": [{}]}])
def test_a_later_fault_shows_in_the_status_and_passes(feed, maps, fault):
    def fail(_):
        maps.faults["history"] = [fault] * 10_000
        return True

    def mend(status):
        return status["region_problems"] and maps.faults.pop("history")

    _, grid = feed("electricity-maps", maps, ["DE"], fail, mend, lambda status: not status["region_problems"])
    assert grid.reading("DE").known


def test_a_value_outlasts_its_hour_only_by_the_grace(maps):
    supply = open_supply("electricity-maps", ["DE"], speed=None, start_s=None, url=maps.url)

    async def poll_once():
        async with supply.running():
            return supply.trace.series["DE"]

    series = asyncio.run(poll_once())
    assert [series.at(series.starts_s[-1] + n * HOUR_S) for n in (1.49, 1.5)] == [200, None]


def test_a_restart_keeps_the_history_and_can_add_a_region(feed, maps):
    feed("electricity-maps", maps, ["DE"])
    hour = mocks.electricity_maps(
        "", {"zone": "DE", "emissionFactorType": "direct"}, {"auth-token": mocks.TOKEN}
    )
    maps.faults["history"] = [hour | {"history": hour["history"][:1]}]
    _, grid = feed("electricity-maps", maps, ["DE", "CISO"])
    assert min(len(grid.weeks[region][0]) for region in ("DE", "CISO")) >= 24


@pytest.mark.parametrize(
    ("regions", "changes", "message"),
    [
        ([], {}, "--region"),
        (["DE"], {"speed": 2}, "--speed and --start are for replaying"),
        (["DE"], {"url": "http://example.invalid"}, "must begin with https://"),
    ],
)
def test_a_wrong_set_up_is_refused_before_anything_is_sent(regions, changes, message):
    with pytest.raises(LowtideError, match=message):
        open_supply(
            "watttime", regions, **{"speed": None, "start_s": None, "url": "http://127.0.0.1:1"} | changes
        )


@pytest.fixture
def eia():
    with mocks.serving(mocks.eia) as mock:
        yield mock


def fetched(eia, cache, year=2021):
    trace = asyncio.run(fetch_year(year, cache, eia.url, lambda *_: None))
    return {region: series.gco2_per_kwh.tolist() for region, series in trace.series.items()}


def test_a_download_that_is_cut_is_tried_again_and_kept_until_it_may_be_stale(eia, tmp_path):
    eia.faults["EIA930_BALANCE_2021_Jan_Jun.csv"] = [mocks.CUT, 503]
    expected = {"CISO": pytest.approx([485 * LB] * 2), "PJM": pytest.approx([2300 * LB] * 2)}
    assert fetched(eia, tmp_path) == fetched(eia, tmp_path) == expected
    assert len(eia.asked) == 4
    os.utime(tmp_path / "EIA930_BALANCE_2021_Jul_Dec.csv", (0, 1635000000))  # before its months were over
    assert (fetched(eia, tmp_path), len(eia.asked)) == (expected, 5)


@pytest.mark.parametrize(
    ("year", "faults", "message"),
    [
        (2021, [b"<html>Not found</html>"], "What EIA sent is not its generation by fuel"),
        (2021, [mocks.CUT] * 3, "Cannot get an answer from EIA"),
        (2020, [], "Cannot download EIA930_BALANCE_2020_Jan_Jun.csv: EIA answered 404"),
        (2017, [], "none for 2017"),
        (3000, [], "none for 3000"),
    ],
)
def test_a_download_that_fails_leaves_nothing_in_the_cache(eia, tmp_path, year, faults, message):
    eia.faults["EIA930_BALANCE_2021_Jan_Jun.csv"] = faults
    with pytest.raises(LowtideError, match=message):
        fetched(eia, tmp_path, year)
    assert [*tmp_path.iterdir()] == []
