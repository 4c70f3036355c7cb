"""The monthly count of an agent's bytes."""

import errno
from unittest.mock import Mock

import pytest

from lowtide import files
from lowtide.errors import LowtideError
from lowtide.units import format_time, parse_bytes, parse_mbit_s, parse_time
from lowtide_agent.byte_cap.count import ByteCount


def count(folder, now):
    return ByteCount(folder / "count", 10**6, lambda: parse_time(now[0]))


def test_it_renews_with_the_month_and_not_when_the_clock_goes_back(tmp_path):
    now = ["2027-12-31T23:59Z"]
    month = count(tmp_path, now)
    month.spend(400)
    now[0] = "1970-01-01"
    assert (month.left_bytes, format_time(month.renews_s)) == (10**6 - 400, "2028-01-01T00:00:00Z")
    now[0] = "2028-01-31"
    assert (month.left_bytes, format_time(month.renews_s)) == (10**6, "2028-02-01T00:00:00Z")


def test_a_restart_keeps_the_count_and_a_crash_never_lowers_it(tmp_path):
    now = ["2027-02-10"]
    month = count(tmp_path, now)
    for spent in range(30_000, 300_000, 30_000):
        month.spend(30_000)
        assert 0 <= 10**6 - spent - count(tmp_path, now).left_bytes <= 2**16
    month.close()
    assert count(tmp_path, now).left_bytes == 10**6 - spent


def test_a_full_disk_stops_neither_the_bytes_nor_their_count(tmp_path, monkeypatch):
    month = count(tmp_path, now := ["2027-02-10"])
    with monkeypatch.context() as full:
        full.setattr(files, "write_whole", Mock(side_effect=OSError(errno.ENOSPC, "full")))
        month.spend(400)
    month.spend(100)
    assert month.left_bytes == 10**6 - 500 >= count(tmp_path, now).left_bytes


def test_an_unreadable_count_is_not_taken_for_zero(tmp_path):
    (tmp_path / "count").write_text("")
    with pytest.raises(LowtideError, match="Cannot read this month's count"):
        count(tmp_path, ["2027-02-10"])


def test_sizes_and_rates_as_people_write_them():
    assert list(map(parse_bytes, ["500MB", "1.5 gb", "2 GiB"])) == [5e8, 1.5e9, 2**31]
    assert list(map(parse_mbit_s, ["2mbit", "2 Mbps", "500 kbit/s", "1Gbit/s"])) == [2, 2, 0.5, 1000]
    for parse, text in ((parse_bytes, "500"), (parse_mbit_s, "2 MB/s"), (parse_mbit_s, "2MBps")):
        with pytest.raises(ValueError, match="such as"):
            parse(text)
