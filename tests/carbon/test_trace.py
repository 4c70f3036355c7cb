import subprocess
import sys

import pytest

from lowtide.carbon import open_trace, read_trace
from lowtide.errors import LowtideError
from lowtide.units import parse_time
from tests.carbon.traces import T0, hour, make_trace


def test_the_default_start_leaves_a_week_behind_it_when_it_can():
    assert make_trace(early=[1] * 200, late=[None] * 5 + [1] * 195).default_start_s == hour(5 + 168)
    assert make_trace(early=[1] * 100, late=[None] * 5 + [1] * 95, never=[None]).default_start_s == hour(5)


def test_a_start_outside_the_trace_is_answered_with_its_range():
    trace = make_trace(west=[1, 2, 3])
    assert (trace.first_s, trace.last_s, trace.end_s) == (T0, hour(2), hour(3))
    trace.check_start(T0)
    trace.check_start(hour(2.5))
    for time_s in (T0 - 1, hour(3)):
        with pytest.raises(LowtideError, match="from 2021-04-01T00:00:00Z to 2021-04-01T02:00:00Z"):
            trace.check_start(time_s)


def test_a_file_is_found_from_the_base_and_keeps_no_clock(tmp_path, opened):
    (tmp_path / "grid.csv").write_text("timestamp,region,gco2_per_kwh\n2021-04-01T00:00Z,west,7\n")
    source = opened("grid.csv")
    assert source.now() is None
    assert source.name == "grid.csv"
    assert source.grid(T0).reading("west").gco2_per_kwh == 7


def test_a_url_is_not_a_trace(tmp_path):
    with pytest.raises(LowtideError, match="cannot be a URL"):
        open_trace("redis://127.0.0.1:1", tmp_path)


def test_the_bundled_history_matches_its_published_figures(opened):
    source = opened("bundled")
    assert (source.name, source.regions()) == ("bundled", ["CAISO_PGE", "CAISO_SCE"])
    assert str(source.trace.provenance) == "replayed, marginal, direct"
    pge, sce = source.trace.series["CAISO_PGE"], source.trace.series["CAISO_SCE"]
    assert len(pge) == len(sce) == (source.trace.end_s - source.trace.first_s) / 3600
    assert min(pge.gco2_per_kwh.min(), sce.gco2_per_kwh.min()) == 0
    assert round(max(pge.gco2_per_kwh.max(), sce.gco2_per_kwh.max())) == 664
    april = sce.recent(parse_time("2021-04-30T23:00Z"), 30 * 86400).gco2_per_kwh
    assert round((april < 50).mean(), 2) == 0.14


def test_a_year_of_the_us_grid(shared_data):
    trace = read_trace(shared_data / "us-grid-2021.csv.gz")
    assert len(trace.series) == 49
    assert trace.default_start_s == parse_time("2021-01-08T08:00Z")
    assert sum(map(len, trace.series.values())) > 420_000


def test_a_trace_needs_no_redis_and_the_feed_no_torch():
    code = (
        "import sys, pathlib, lowtide.carbon as c; c.open_source('bundled', pathlib.Path());"
        "print('redis' in sys.modules); import lowtide_feed.service; print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]
