"""Publishers' files and plain tables. Each expected value was worked from the file's own row."""

import csv
import io
import json
import re
import time
from zoneinfo import ZoneInfo

import pytest

from lowtide.carbon import read_trace
from lowtide.carbon.formats import Hints
from lowtide.carbon.formats.curtailment import curtail
from lowtide.carbon.merging import merged
from lowtide.carbon.trace_file import write_trace
from lowtide.errors import LowtideError
from lowtide.units import parse_time
from tests.carbon.traces import T0, contents, hour, make_trace

LB = 0.45359237
DIRECT, LIFE_CYCLE = "average, direct", "average, life-cycle"
# The region, the kind, the number of values, their step, and the first one's start and intensity.
DOWNLOADS = {
    "carboncast_PJM_direct_dacf.csv": ("PJM", DIRECT, 199, 3600, "2020-01-01T00:00Z", 282.8),
    "eia930_balance_bulk.csv": (
        *("AEC", DIRECT, 9, 3600, "2020-07-01T05:00Z"),
        1000 * LB * (139 * 2.30 + 536 * 0.97 + 5 * 0.86) / 681,
    ),
    "eia_gridmonitor_fuel_US48.csv": (
        *("US48", DIRECT, 169, 3600, "2024-05-25T03:00Z"),
        1000 * LB * (75262.92 * 2.30 + 202051.66 * 0.97 + 349 * 2.38 + 11565.89 * 0.86) / 474109.71,
    ),
    "emaps_new_US_2024.csv": ("US", DIRECT, 199, 3600, "2024-01-01T00:00Z", 367.18),
    "emaps_old_PJM_2023.csv": ("PJM", DIRECT, 199, 3600, "2023-01-01T00:00Z", 299.98),
    "emaps_v3_carbon_intensity_history.json": ("DE", LIFE_CYCLE, 24, 3600, "2024-03-05T20:00Z", 599),
    "emaps_v3_latest_carbon_intensity.json": ("DUK", LIFE_CYCLE, 1, 3600, "2024-03-06T19:00Z", 216),
    "neso_2024-01.csv": ("GB", DIRECT, 199, 1800, "2024-01-01T00:00Z", 63),
    "oge_carbon_accounting_CISO_2021.csv": ("CISO", DIRECT, 199, 3600, "2021-01-01T08:00Z", 641.06 * LB),
}
DEMAND = "eia_gridmonitor_demand_PSCO.csv"


@pytest.fixture
def downloads(shared_data):
    return shared_data / "carbon-formats"


@pytest.fixture
def read(tmp_path):
    def read(text, name="grid.csv", **hints):
        (tmp_path / name).write_bytes(text.encode())
        return read_trace(tmp_path / name, Hints(**hints))

    return read


def values(trace):
    return {region: series.gco2_per_kwh.round(2).tolist() for region, series in trace.series.items()}


@pytest.mark.parametrize("name", DOWNLOADS)
def test_a_download(downloads, name):
    region, kind, count, step_s, start, value = DOWNLOADS[name]
    trace = read_trace(downloads / name)
    series, start_s = trace.series[region], parse_time(start)
    assert ([*trace.series], str(trace.provenance)) == ([region], f"replayed, {kind}")
    assert series.starts_s.tolist() == [start_s + n * step_s for n in range(count)]
    assert (series.ends_s - series.starts_s == step_s).all()
    assert series.gco2_per_kwh[0] == pytest.approx(value)


def test_demand_alone_is_refused_and_no_download_is_left_out(downloads):
    with pytest.raises(LowtideError, match=r"'Demand \(MWh\)', but no carbon intensity and no generation"):
        read_trace(downloads / DEMAND)
    assert {path.name for path in downloads.iterdir()} == {*DOWNLOADS, DEMAND}


def rewritten(text, cell=lambda cell: cell, **options):
    saved = io.StringIO()
    csv.writer(saved, **options).writerows(map(cell, row) for row in csv.reader(io.StringIO(text)))
    return saved.getvalue()


def dates(layout):
    def respell(match):
        return time.strftime(layout, time.strptime(match[0], "%Y-%m-%d " if "-" in match[0] else "%m/%d/%Y "))

    return lambda text: re.sub(
        r"\d{4}-\d\d-\d\d |\d\d?/\d\d?/\d{4} ", respell, re.sub(r"(?<=\d)T", " ", text)
    )


def european(cell):
    return cell.translate(str.maketrans(".,", ",.")) if re.fullmatch(r"[-\d.,]+", cell) else cell


SAVINGS = {
    "semicolons and decimal commas": lambda text: rewritten(text, european, delimiter=";"),
    "tabs, all quoted": lambda text: rewritten(text, delimiter="\t", quoting=csv.QUOTE_ALL),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "titles": lambda text: "Time series of carbon intensity, hourly\nDate,5 Jan 2025\n\n" + text,
    "blank rows": lambda text: text.replace("\n", "\n\n,,\n"),
    "upper case": str.upper,
    "lower case": str.lower,
    "year first": dates("%Y/%m/%d "),
    "named months": dates("%d %b %Y "),
    "day first": dates("%d.%m.%Y "),
    "month first": dates("%m/%d/%y "),
}
# One day's rows cannot show which number is the month.
IN_DOUBT = {("eia930_balance_bulk.csv", "day first"), ("eia930_balance_bulk.csv", "month first")}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", [name for name in DOWNLOADS if name.endswith(".csv")])
def test_a_download_saved_again(downloads, read, name, saving):
    text, clean = SAVINGS[saving]((downloads / name).read_text("utf-8-sig")), read_trace(downloads / name)
    if (name, saving) in IN_DOUBT:
        with pytest.raises(LowtideError, match="could have its day first or its month first"):
            read(text, name)
    else:
        trace = read(text, name)
        assert [*contents(trace).values()] == [*contents(clean).values()]
        assert ([r.upper() for r in trace.series], trace.provenance) == ([*clean.series], clean.provenance)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("time,zone,intensity\n2021-04-01,caiso,212", {"CISO": [212]}),
        ("time,region,lb_per_mwh\n2021-04-01,north,1000", {"north": [453.59]}),
        ("time,region,Intensity (kg/kWh)\n2021-04-01,north,0.25", {"north": [250]}),
        ("time,region,tCO2/MWh\n2021-04-01,north,0.25", {"north": [250]}),
        (
            "time,region,value,unit\n2021-04-01,a,1000,lbs/MWh\n2021-04-01,b,9,g/kWh",
            {"a": [453.59], "b": [9]},
        ),
        ("In lb/MWh\ntime,north,south\n2021-04-01,1000,", {"north": [453.59], "south": []}),
        ("Date,US-CAL-CISO,ercot,Île\n2021-04-01,5,6,7", {"CISO": [5], "ERCO": [6], "Île": [7]}),
        ("time,CISO (lb/MWh),PJM (g/kWh)\n2021-04-01,1000,7", {"CISO": [453.59], "PJM": [7]}),
        ("id,time,north,remarks\n1,2021-04-01,7,checked", {"north": [7]}),
        ("time,region,lb/MWh,unit\n2021-04-01,a,1000,\n2021-04-01,b,,lbs/MWh", {"a": [453.59], "b": []}),
        ("Datetime (UTC),DE,AT\n2021-04-01,5,6", {"DE": [5], "AT": [6]}),
        (
            "id,time,AT,BA,ID,TZ,OK,scope\n1,2021-04-01,5,60,70,80,yes,direct",
            {"AT": [5], "BA": [60], "ID": [70], "TZ": [80]},
        ),
        ("time,region,value,unit\n2021-04-01,a,400 g/kWh,g/kWh", {"a": [400]}),
        ("AT,BA,INTENSITY,ID\n2021-04-01,PJM,7,1", {"PJM": [7]}),
        ("time,PJM intensity\n2021-04-01,7", {"PJM": [7]}),
        ("Date,Time,north\n2021-04-01,00:00,5\n2021-04-01,01:00,6", {"north": [5, 6]}),
        ("time,site,Real-time carbon intensity (g/kWh)\n2021-04-01,a,7", {"a": [7]}),
        ("Hour ended,north,step_s\n2021-04-01 01:00,5,3600\n2021-04-01 01:15,6,900", {"north": [5, 6]}),
        ("Hour ending,north\n2021-04-01 01:00,5", {"north": [5]}),
        ("Period end,north\n2021-04-01 00:15,5\n2021-04-01 00:30,6", {"north": [5, 6]}),
        ("from,to time,region,LCA g/kWh,direct g/kWh\n2021-04-01,2021-04-02,a,9,5", {"a": [5]}),
        (
            "datetime_utc,ba,fuel_category,generated_co2_rate_kg_per_mwh_for_electricity\n"
            "2021-04-01,PJM,coal,1000\n2021-04-01,PJM,total,400",
            {"PJM": [400]},
        ),
    ],
)
def test_plain_tables(read, text, expected):
    trace = read(text)
    assert (values(trace), trace.first_s) == (expected, T0)


def test_what_a_file_does_not_say_can_be_given(read):
    rows = "".join(f"2021-11-07 0{n}:00,1000\n" for n in (0, 1, 1, 2, 3))
    trace = read(
        "local time,intensity\n" + rows, region="a", grams_per_unit=LB, zone=ZoneInfo("America/Chicago")
    )
    # One o'clock came twice that night, and both are left out.
    assert [(start_s - parse_time("2021-11-07")) / 3600 for start_s in trace.series["a"].starts_s] == [
        5,
        8,
        9,
    ]
    assert values(trace) == {"a": [453.59] * 3}
    stated = read(
        "time utc,a (g/kWh)\n2021-04-01,5", region="a", grams_per_unit=LB, zone=ZoneInfo("Asia/Tokyo")
    )
    assert contents(stated) == {"a": [[T0, hour(1), 5]]}


def test_a_given_unit_never_rescales_a_file_that_has_its_own(read):
    partly = read("time,region,value,unit\n2021-04-01,a,9,g/kWh\n2021-04-01,b,1000,", grams_per_unit=LB)
    assert values(partly) == {"a": [9], "b": [453.59]}
    for text in (
        "datetime,actual,forecast,index\n2021-04-01,200,210,low",
        "In g/kWh\ntime,GB\n2021-04-01,200",
        "In g/kWh\ntime,region,value,unit\n2021-04-01,GB,200,",
    ):
        assert values(read(text, grams_per_unit=1.0)) == {"GB": [200]}
        with pytest.raises(LowtideError, match="--unit is not the unit of"):
            read(text, grams_per_unit=LB)


@pytest.mark.parametrize("clock", [" 02+02", " 02+02:00", " 0200+0200", "T02+02", " 02:00 +02", " 02"])
def test_an_offset_and_a_named_zone_are_not_both_applied(read, clock):
    trace = read(f"time,a (g/kWh)\n2021-04-01{clock},5", region="a", zone=ZoneInfo("Europe/Berlin"))
    assert trace.first_s == T0


WATTTIME = {
    "data": [{"point_time": f"2021-04-01T00:0{n}:00+00:00", "value": 1000 + n} for n in (0, 5)],
    "meta": {"region": "CAISO_NORTH", "signal_type": "co2_moer", "units": "lbs_co2_per_mwh"},
}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("reply.json", json.dumps(WATTTIME)),
        ("CAISO_NORTH_co2_moer_2021.csv", "point_time,value\n2021-04-01T00:00Z,1000\n2021-04-01T00:05Z,1005"),
        (
            "CAISO_NORTH_2021-04_MOER.csv",
            "timestamp,MOER,MOER version,frequency\n"
            "2021-04-01T00:00Z,1000,3.0,300\n2021-04-01T00:05Z,1005,3.0,300",
        ),
    ],
)
def test_watttime(read, name, text):
    trace = read(text, name)
    assert (values(trace), trace.end_s) == ({"CAISO_NORTH": [453.59, 455.86]}, T0 + 600)
    assert str(trace.provenance) == "replayed, marginal, direct"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (WATTTIME | {"meta": WATTTIME["meta"] | {"units": "percentile"}}, "its unit, 'percentile', is not"),
        (WATTTIME | {"meta": WATTTIME["meta"] | {"signal_type": "health_damage"}}, "meta.signal_type"),
        ({"zone": "DE", "forecast": []}, "holds a forecast"),
        (
            {"zone": "DE", "history": [{"carbonIntensity": None, "datetime": "2021-04-01T00:00Z"}]},
            "no intensities",
        ),
        (WATTTIME | {"meta": WATTTIME["meta"] | {"generated_at": "2021-04-01T00:00Z"}}, "holds a forecast"),
        (WATTTIME | {"data": [*WATTTIME["data"], WATTTIME["data"][0] | {"value": 1}]}, "two values for one"),
        (
            {"zone": "DE", "carbonIntensity": -5, "datetime": "2021-04-01T00:00Z"},
            "greater than or equal to 0",
        ),
        ({"zone": "DE", "carbonIntensity": 5, "datetime": "9999-12-31T23:30Z"}, "datetime: should be less"),
        ({"error": "no"}, "zone is missing"),
        ([], "not a JSON object"),
    ],
)
def test_replies_that_are_no_trace(read, document, message):
    with pytest.raises(LowtideError, match=message):
        read(json.dumps(document), "reply.json")


def eia(fuels, *rows):
    header = [
        "Balancing Authority",
        "UTC Time at End of Hour",
        *(f"Net Generation (MW) from {f}" for f in fuels),
    ]
    lines = [f"CISO,04/01/2021 {n + 1}:00:00 AM,{row},CAL\n" for n, row in enumerate(rows)]
    return ",".join(header) + ",Region\n" + "".join(lines)


def test_eias_later_columns_with_their_slips(read):
    fuels = [
        "Natural Gas",
        "Solar with Integrated Battery Storage",
        "Natural Gas (Imputed)",
        "Natural Gas (Adjusted)",
        "Solar witho Integrated Battery Storage (Adjusted)",
        "Hydropower Excluding Pumped Storage (Adjusted)",
        "Geothermal (Adjusted)",
        "Pumped Storage  (Adjusted)",
        "Other Energy Storage (Adjusted)",
    ]
    trace = read(eia(fuels, '9,9,9,"1,000",500,250,250,700,700', '9,9,9,"1,000",-40,0,0,-700,'))
    assert (values(trace), trace.first_s) == ({"CISO": [round(485 * LB, 2), round(970 * LB, 2)]}, T0)


def test_an_hour_with_no_report_of_a_usual_fuel_is_a_gap(read):
    trace = read(eia(["Natural Gas", "Wind", "Coal"], "50,50,", ",50,", "0,50,", ",,", "0,0,", "50,50,"))
    assert contents(trace)["CISO"] == [
        [hour(n), hour(n + 1), pytest.approx(value)] for n, value in ((0, 485 * LB), (2, 0), (5, 485 * LB))
    ]


@pytest.mark.parametrize(
    ("fuel", "message"), [("Wind", "only some of the fuels"), ("Peat", "not a known fuel")]
)
def test_a_mix_that_would_mislead(read, fuel, message):
    with pytest.raises(LowtideError, match=message):
        read(eia([fuel], "5"))


def test_a_fuel_that_is_mostly_blank_is_missed_unless_the_total_shows_that_it_was_off(read):
    text = eia(["Natural Gas", "Wind"], "900,100,1000", ",100,1000", ",100,", ",100,100")
    trace = read(text.replace(",Region", ",Net Generation (MW),Region"))
    assert (trace.series["CISO"].starts_s.tolist(), values(trace)["CISO"][1]) == ([T0, hour(3)], 0)


def test_a_publishers_region_is_never_relabelled(downloads):
    assert [*read_trace(downloads / "neso_2024-01.csv", Hints(region="CISO")).series] == ["GB"]


def test_curtailment_clears_the_time_that_it_covers(tmp_path):
    def curtailed(text):
        (tmp_path / "curtailed.csv").write_text(text)
        return values(curtail(make_trace(CISO=[100] * 30, PJM=[7]), tmp_path / "curtailed.csv", Hints()))

    daily = curtailed("time,region,curtailed_mw\n2021-04-01T01:00,caiso,5\n2021-04-02T01:00,caiso,5")
    assert daily == {"CISO": [0 if n in (1, 25) else 100 for n in range(30)], "PJM": [7]}
    halves = "time,ba,Wind Curtailment,Solar Curtailment\n2021-04-01T00:00,CISO,,3\n2021-04-01T00:30,CISO,0,0"
    assert curtailed(halves)["CISO"][:2] == [50, 100]
    events = "time,ba,curtailed_mw,uncurtailed_mw\n2021-04-01T00:15,CISO,3,\n2021-04-01T01:45,CISO,0,9"
    assert curtailed(events)["CISO"][:2] == [75, 100]
    with pytest.raises(LowtideError, match="none of the times imported"):
        curtailed("time,region,curtailed_mw\n2020-04-01,CISO,5")
    with pytest.raises(LowtideError, match="none of the regions imported"):
        curtailed("time,region,curtailed_mw\n2021-04-01,DE,5")


def test_files_with_different_steps_merge_and_survive_being_written(read, tmp_path):
    hours = read('time,"a, b"\n2021-04-01T00:00,10\n2021-04-01T01:00,\n2021-04-01T02:00,30')
    minutes = read('time,"A, B"\n' + "".join(f"2021-04-01T03:{n:02},5\n" for n in range(0, 30, 5)))
    whole = merged("both", [minutes, hours, hours])
    write_trace(whole, tmp_path / "out.csv.gz")
    assert contents(read_trace(tmp_path / "out.csv.gz")) == contents(whole)
    assert [whole.series["A, B"].at(hour(n)) for n in (0.9, 1, 2.9, 3.4, 3.5)] == [10, None, 30, 5, None]


def test_files_that_disagree_do_not_merge(read):
    first = read("time,a (direct g/kWh),b (direct g/kWh)\n2021-04-01,10,1", "one.csv")
    with pytest.raises(LowtideError, match=r"one\.csv and two\.csv disagree about a at 2021-04-01T00:30"):
        merged("", [first, read("time,a\n2021-04-01T00:30,10", "two.csv")])
    with pytest.raises(LowtideError, match=r"one\.csv is direct, and two\.csv is life-cycle"):
        merged("", [first, read("time,region,LCA g/kWh\n2021-04-01,c,10", "two.csv")])
    assert merged("", [first, read("time,c\n2021-04-01,10")]).provenance.scope == "unstated"
