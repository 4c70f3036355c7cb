import csv
import gzip
import io
import time
from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lowtide.carbon import read_trace
from lowtide.carbon.formats.table import MAX_BYTES
from lowtide.errors import LowtideError
from lowtide.units import parse_time
from tests.carbon.traces import T0, contents, hour

HEADER = "timestamp,region,gco2_per_kwh\n"
ROWS = ["2021-04-01T00:00Z,CISO,212.5\n", "2021-04-01T01:00Z,CISO,0\n", "2021-04-01T00:00Z,PJM,1040.25\n"]
CLEAN = HEADER + "".join(ROWS)
EXPECTED = {"CISO": [[T0, hour(1), 212.5], [hour(1), hour(2), 0]], "PJM": [[T0, hour(1), 1040.25]]}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")

    def read(text, name="grid.csv"):
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return read_trace(folder / name)

    return read


def stamped(*stamps):
    return HEADER + "".join(f'"{stamp}",west,1\n' for stamp in stamps)


def valued(*values, delimiter=";"):
    rows = "".join(f'2021-04-01T{n:02}:00Z;west;"{value}"\n' for n, value in enumerate(values))
    return (HEADER.replace(",", ";") + rows).replace(";", delimiter)


SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "spaces": CLEAN.replace(",", " , "),
    "header in words": CLEAN.replace(HEADER, "Time Stamp,REGION,gCO₂/kWh\n"),
    "title": 'sep=,\n"Grid, by region and timestamp\n\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "further column": HEADER.replace("\n", ",note\n")
    + ROWS[0].replace("\n", ',"a\nb"\n')
    + ROWS[1]
    + ROWS[2],
    "column order": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CLEAN.splitlines()),
    "unsorted": HEADER + "".join(ROWS[::-1]),
    "joined twice": CLEAN + CLEAN,
    "a value fills a blank": CLEAN + "2021-04-01T01:00Z,CISO,\n",
    "slips in a name": HEADER + ROWS[0].replace("CISO", "ciso.") + "".join(ROWS),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it(read, text):
    assert contents(read(text)) == EXPECTED


def test_gzip(read):
    assert contents(read(gzip.compress(CLEAN.encode()), "grid.CSV.GZ")) == EXPECTED


@pytest.fixture
def far_time_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EST5EDT")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("far_time_zone")
@pytest.mark.parametrize(
    "stamp",
    [
        "2021-04-13 13:00",
        "2021-04-13t13z",
        "2021-04-13T12:59:59.999Z",
        "20210413T130000Z",
        "2021-04-13T18:30:00+05:30",
        "2021-04-13 09:00:00 -0400",
        "2021-04-13 13:00:00 UTC",
        "2021-04-13 15:00 UTC+2",
        "2021-04-13 01:00 PM",
        "2021/4/13 13:00",
        "13.04.2021 13:00",
        "4/13/2021 1:00:00 p.m.",
        "4/13/2021 12:00 AM GMT-13",
        "4/13/21 13:00",
        "13-Apr-21 13:00",
        "April 13, 2021 1:00 PM",
        "Tue, 13 Apr 2021 13:00:00 GMT",
        "2021-04-13 09:00 EDT",
        "4/13/2021 6 a.m. PDT",
        "1618318800",
        "1618318800000",
    ],
)
def test_spellings_of_one_time(read, stamp):
    assert read(stamped(stamp)).first_s == parse_time("2021-04-13T13:00Z")


@pytest.mark.parametrize(
    ("other", "first"), [("13/02/2021", "2021-02-01"), ("02/13/2021", "2021-01-02")], ids=["day", "month"]
)
def test_one_date_settles_the_order_for_all(read, other, first):
    assert read(stamped("01/02/2021", other)).first_s == parse_time(first)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (valued("1.234", "7,5"), [1234, 7.5]),
        (valued("1.234", "7.5"), [1.234, 7.5]),
        (valued("1,234", "412,125"), [1.234, 412.125]),
        (valued("1.234", "7", delimiter=","), [1.234, 7]),
        (valued("1,040.5", "1,234", delimiter=","), [1040.5, 1234]),
        (valued("1\xa0040,5", "0,125"), [1040.5, 0.125]),
        (valued("4.1E+2", "-0.0", "12 gCO2/kWh"), [410, 0, 12]),
        (valued("1", "", "NaN", "#N/A", "5"), [1, 5]),
    ],
)
def test_spellings_of_numbers(read, text, values):
    assert read(text).series["west"].gco2_per_kwh.tolist() == values


def test_missing_rows_are_a_gap_and_each_region_has_its_own_step(read):
    hourly = [f"2021-04-01T{n:02}:00Z,slow,1\n" for n in (0, 1, 2, 9)]
    quick = [f"2021-04-01T00:{n:02}Z,quick,2\n" for n in (0, 5)]
    series = read(HEADER + "".join(hourly + quick)).series
    assert [series["slow"].at(hour(n)) for n in (2.9, 3, 9.9, 10)] == [1, None, 1, None]
    assert [series["quick"].at(T0 + n) for n in (599, 600)] == [2, None]


def kinds(*pairs):
    rows = "".join(f"2021-04-01T{n:02}:00Z,west,{cells}\n" for n, cells in enumerate(pairs))
    return HEADER.replace("\n", ",signal,scope\n") + rows


def test_provenance_comes_from_the_rows_that_have_values(read):
    trace = read(kinds("1,Average,Life Cycle", ",,", "2,average,lifecycle"))
    assert str(trace.provenance) == "replayed, average, life-cycle"
    assert str(read(CLEAN).provenance) == "replayed, kind unstated"


REFUSED = [
    (stamped("01/02/2021", "02/02/2021"), "line 2: timestamp '01/02/2021' could have its day first or"),
    (stamped("13/04/21"), "could have its day first or its year first"),
    (stamped("13/02/2021", "02/14/2021"), "line 3: timestamp '02/14/2021' has its month first, unlike"),
    (stamped("2021-04-01 13:00 CST"), "is not a time in UTC or with an offset. Write it like"),
    (stamped("2021-02-30"), "'2021-02-30' is not a time"),
    (stamped("2021/04/01 25:00"), "is not a time"),
    (stamped("2021/04/01 13:00 AM"), "is not a time"),
    (stamped("13:00"), "is not a time"),
    (stamped("2021"), "is not a time"),
    (stamped("44287.5"), "is not a time"),
    (stamped("2021040113"), "is not a time"),
    (stamped("0021-04-01"), "is not in the years"),
    (valued("7", "1.234"), "line 3: gco2_per_kwh '1.234' could be 1.234 or 1234"),
    (valued("1,234", delimiter=","), "could be 1.234 or 1234"),
    (valued("1.5", "2,5", "1.234"), "could be 1.234 or 1234"),
    (valued("-3"), "'-3' is negative"),
    (valued("inf"), "is not a number"),
    (valued("900 lb/MWh"), "is not a number"),
    (valued("1e999"), "is above 100000"),
    (valued(""), "has no intensities"),
    (HEADER, "has no intensities"),
    ("", "has no column named timestamp"),
    (CLEAN.replace("gco2_per_kwh", "note"), "it has no carbon intensity"),
    (CLEAN.replace("gco2_per_kwh", "intensity (oz/kWh)"), "'intensity (oz/kWh)' is not in a known unit"),
    (CLEAN.replace("gco2_per_kwh", "intensity_mg_per_kwh"), "is not in a known unit"),
    (CLEAN.replace("gco2_per_kwh", "g/kWh,kg/MWh"), "'g/kWh' and 'kg/MWh' could each be the intensity"),
    (CLEAN.replace("timestamp", "Local time").replace("Z", ""), "may be a local time. Add its UTC offset"),
    (CLEAN.replace("timestamp", "Time (UTC+1)").replace("Z", ""), "may be a local time"),
    ("Times are Pacific Time\ntime,CISO\n2021-04-01,200", "may be a local time"),
    ("time,utc_offset,CISO\n2021-04-01,-08:00,200", "may be a local time"),
    ("time,region,value\n2021-04-01,a,200", "nothing says that its values are intensities"),
    ("Demand in MW\ntime,CISO\n2021-04-01,200", "nothing says that its values are intensities"),
    ("period,ba,value,value-units\n2021-04-01,TAL,300,megawatthours", "'megawatthours' is not a known unit"),
    ("time,ba,value,unit\n2021-04-01,a,3,g/kWh\n2021-04-02,a,4,", "line 3: unit '' is blank beside a value"),
    ("time,ba,gco2_per_kwh,unit\n2021-04-01,a,900,lb/MWh", "'lb/MWh' contradicts the unit in the heading"),
    ("time,ba,marginal intensity,signal\n2021-04-01,a,9,average", "the heading, which says marginal"),
    ("time,DE,TZ\n2021-04-01,200,CET", "TZ 'CET' is not a number"),
    ("time,DE,TZ\n2021-04-01,200,1", "TZ is taken for a country"),
    ("time,DE,TZ\n2021-04-01,200,1\n2021-04-02,200,", "TZ is taken for a country"),
    ("time,DE,ID\n2021-04-01,200,501\n2021-04-02,200,\n2021-04-03,200,503", "ID is taken for a country"),
    ("time,DE,ID\n2021-04-01,200,501\n2021-04-02,200,502", "ID is taken for a country"),
    ("date,at,ba,g/kWh\n2021-04-01,13:00,a,200", "'date' and 'at' could each be the time"),
    ("date,hour,CISO\n2021-04-01,1,200", "'date' and 'hour' could each be the time"),
    ("time,intensity\n2021-04-01,200", "does not say which region it is for"),
    ("time,north,demand_mw\n2021-04-01,1,2", "it has 'demand_mw', but no carbon intensity"),
    ("time,CISO,caiso\n2021-04-01,100,200", "two columns are for CISO"),
    ("time,CISO (lb/MWh),PJM\n2021-04-01,100,200", "only some columns say their unit"),
    ("time,north,south\n2021-04-01,0.21,0.4", "it gives no unit, and its values would come to about 0.305"),
    (CLEAN.replace("region", "region,Region"), "line 1: two columns are named region"),
    (CLEAN.replace("212.5", "212,5"), "line 2: '5' lies beyond the header's 3 columns"),
    (CLEAN.replace("CISO,0", '"CISO,0'), "line 3: not valid CSV"),
    (CLEAN.replace("PJM", ""), "line 4: region '' is not a name"),
    (
        "Title\n\n" + CLEAN + "\n2021-04-01T02:00+01:00,CISO,9",
        "line 8: gco2_per_kwh '9' contradicts '0' on line 5",
    ),
    (kinds("1,average,direct", "2,marginal,direct"), "line 3: signal 'marginal' differs from 'average'"),
    (kinds("1,average,direct", "2,average,"), "line 3: scope '' differs from 'direct' on line 2"),
    (kinds("1,mean,direct"), "'mean' is not known. Write one of: average, marginal, unstated"),
    (CLEAN.encode("utf-16"), "is not UTF-8 text"),
    (HEADER + "".join(f"2021-04-01,r{n},1\n" for n in range(10_001)), "more than 10000 regions"),
]


@pytest.mark.parametrize(("text", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_what_is_doubtful_is_refused(read, text, message):
    with pytest.raises(LowtideError) as refusal:
        read(text)
    assert "grid.csv" in str(refusal.value)
    assert message in str(refusal.value)


@pytest.mark.parametrize("data", [CLEAN.encode(), gzip.compress(CLEAN.encode())[:-9]], ids=["plain", "cut"])
def test_damaged_gzip(read, data):
    with pytest.raises(LowtideError, match="damaged, cut short or not gzip"):
        read(data, "grid.csv.gz")


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(LowtideError, match=r"Cannot read .*nowhere\.csv: no such file"):
        read_trace(tmp_path / "nowhere.csv")
    with pytest.raises(LowtideError, match="is a directory"):
        read_trace(tmp_path)


def test_the_size_limit_counts_text_whether_compressed_or_not(tmp_path):
    with (tmp_path / "big.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    (tmp_path / "big.csv.gz").write_bytes(gzip.compress(b"\n" * 2**20) * (MAX_BYTES // 2**20 + 1))
    for name in ("big.csv", "big.csv.gz"):
        with pytest.raises(LowtideError, match="more than 512 MiB"):
            read_trace(tmp_path / name)


@settings(max_examples=60)
@given(
    cents=st.dictionaries(
        st.tuples(st.sampled_from(["CISO", "a, b", "Île; 2"]), st.integers(0, 9000)),
        st.integers(0, 200_000),
        min_size=1,
        max_size=12,
    ),
    delimiter=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    layout=st.sampled_from(["%Y-%m-%dT%H:%M%z", "%Y/%m/%d %I:%M %p %z", "%a, %d %b %Y %H:%M:%S %z"]),
    offset_min=st.integers(-720, 840),
    order=st.permutations(range(3)),
)
def test_any_way_of_saving_gives_back_the_values(read, cents, delimiter, mark, layout, offset_min, order):
    zone = timezone(timedelta(minutes=offset_min))
    rows = [HEADER.strip().split(",")] + [
        [datetime.fromtimestamp(hour(n), zone).strftime(layout), region, f"{c // 100}{mark}{c % 100:02}"]
        for (region, n), c in cents.items()
    ]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([row[place] for place in order] for row in rows)
    found = {(r, row[0]): row[2] for r, rows in contents(read(text.getvalue())).items() for row in rows}
    assert found == {(region, hour(n)): c / 100 for (region, n), c in cents.items()}


@settings(max_examples=300)
@given(
    place=st.integers(0, len(CLEAN)),
    cut=st.integers(0, 12),
    junk=st.text('0123456789,;.:+-/TZe" \n\r\0', max_size=6) | st.text(max_size=3),
)
def test_a_damaged_file_gives_a_sound_trace_or_one_short_line(read, place, cut, junk):
    try:
        trace = read(CLEAN[:place] + junk + CLEAN[place + cut :])
    except LowtideError as refusal:
        assert "\n" not in str(refusal)
        assert len(str(refusal).partition("grid.csv")[2]) in range(1, 250)
    else:
        for series in trace.series.values():
            assert (series.gco2_per_kwh >= 0).all()
            assert (series.starts_s < series.ends_s).all()
            assert (series.ends_s[:-1] <= series.starts_s[1:]).all()
