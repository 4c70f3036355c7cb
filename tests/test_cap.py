from contextlib import closing

import pytest
from pytest import approx

from lowtide.units import parse_cap, parse_time
from lowtide_coordinator.cap import Cap, Limit
from lowtide_coordinator.records import Records


@pytest.mark.parametrize("text", ["50 kg/month", "50KG / Month", "0.05 t per month", " 50000g a month "])
def test_spellings(text):
    assert parse_cap(text) == (50_000, "month")


@pytest.mark.parametrize(
    ("period", "renews"),
    [("day", "2028-02-29"), ("week", "2028-03-06"), ("month", "2028-03-01"), ("year", "2029-01-01")],
)
def test_grams_count_once_in_the_period_when_they_were_reserved(tmp_path, period, renews):
    with closing(Records(tmp_path)) as records:
        now = ["2028-02-28T23:00"]
        cap = Cap(records, Limit(grams=100, period=period), lambda: parse_time(now[0]))
        for run, charged_g in [("a", 30), ("a", 30), ("b", 50)]:
            cap.tally(run, charged_g)
        assert (cap.room().left_g, cap.room().wait.until_s) == (20, parse_time(renews))
        now[0] = "1970-01-05"
        assert cap.room().left_g == 20
        now[0] = renews
        cap.tally("b", 45)
        assert cap.room().left_g == 100
        cap.tally("b", 55)
        assert Cap(records, None, lambda: parse_time(renews)).room().left_g == approx(90)
        assert Cap(records, Limit.parse("none")).room() is None
