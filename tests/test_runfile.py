import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowtide import runfile, units
from lowtide.errors import LowtideError
from lowtide.preparation import prepare
from lowtide.settings import Budget, Settings


@pytest.fixture
def load(tmp_path):
    def load(text="", *overrides, encoding="utf-8"):
        (tmp_path / "run.toml").write_text(f"[task]\n{text}", encoding)
        return runfile.load(tmp_path / "run.toml", overrides)

    return load


def test_only_the_task_section_is_needed(load, tmp_path):
    settings = load()
    assert (settings.run.rounds, settings.carbon.budget, settings.base) == (100, Budget(), tmp_path)


def test_a_file_saved_on_windows_reads_the_same(load):
    assert load("[run]\r\nrounds = 7\r\n", encoding="utf-8-sig") == load("[run]\nrounds = 7\n")


def test_overrides_take_toml_or_bare_text(load):
    settings = load(
        "[run]\nrounds = 7",
        "run.rounds=3",
        "carbon.budget=20%",
        "fleet.corrupt.clients=2",
        'fleet.regions=["a"]',
        "task.data=a=b.npz",
    )
    assert (settings.run.rounds, settings.carbon.budget.share, settings.fleet.corrupt.clients) == (3, 0.2, 2)
    assert (settings.fleet.regions, settings.task.options) == (("a",), {"data": "a=b.npz"})


@pytest.mark.parametrize(
    ("text", "budget"),
    [
        ("150 g", Budget(grams=150)),
        ("2.5KG", Budget(grams=2500)),
        ("20 %", Budget(share=0.2)),
        ("None", Budget()),
    ],
)
def test_budgets(load, text, budget):
    assert load("", f"carbon.budget={text}").carbon.budget == budget


@pytest.mark.parametrize(
    "text",
    [
        '"2021-04-01T00:00Z"',
        '"2021-04-01 00:00"',
        "2021-04-01",
        "2021-04-01T02:00:00+02:00",
        '"2021-03-31t17:00-07:00"',
    ],
)
def test_times_are_utc_unless_they_say_otherwise(load, text):
    assert load(f"[run]\nstart = {text}").run.start == 1617235200


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("run.round=3", "run: unknown key 'round'. Did you mean 'rounds'?"),
        ("carbn.budget=3g", "unknown key 'carbn'. Did you mean 'carbon'?"),
        ("run.budget=3g", "It belongs in [carbon]."),
        ("fleet.corrupt.knd=labels", "Did you mean 'kind'?"),
        ("run.rounds=0", "run.rounds: should be greater than or equal to 1, not 0."),
        ("run.rounds=true", "run.rounds: should be a valid integer"),
        ("run.interval=60", "'60' is not a duration such as"),
        ("run.start=01/04/2021", "is not a time such as"),
        ("run.start=1999-01-01", "2019"),
        ("carbon.budget=150", "'150' is not a mass such as"),
        ("carbon.budget=1,5 kg", "is not a mass"),
        ("carbon.budget=-5%", "is not a share"),
        ("carbon.source=nowhere.csv", "nowhere.csv"),
        ("compression.sparsity=1", "compression.sparsity: should be less than 1"),
        ("training.learning_rate=nan", "training.learning_rate: should be a finite number"),
        ("fleet.corrupt.clients=11", "of only 10 clients"),
        ('fleet.profiles=["raspberry-pi5"]', "Did you mean 'raspberry-pi-5'?"),
        ('fleet.regions=["PGE"]', "The nearest names are: CAISO_PGE"),
        ("selection.policy=ort", "Did you mean 'oort'?"),
        ("selection.polcy=oort", "Unknown key selection.polcy. Did you mean 'policy'?"),
        ("selection.policy=nowhere:Thing", "No module named 'nowhere'"),
        ("selection.policy=fractions:Fraction", "has no select() method"),
        ("screening.threshold=0.5", "Unknown key screening.threshold"),
        ("rounds=3", "write it as section.key=value"),
    ],
)
def test_mistakes_are_named(load, tmp_path, override, message):
    with pytest.raises(LowtideError, match=re.escape(message)):
        prepare(load("", override), tmp_path, made_up=True)


def test_a_methods_options_are_checked(load, tmp_path):
    with pytest.raises(LowtideError, match=r"screening\.threshold: should be less than or equal to 1"):
        prepare(load("[screening]\nmethod = 'Gradient-Norm'\nthreshold = 2"), tmp_path, made_up=True)


def test_a_real_fleet_must_name_its_source(load, tmp_path):
    with pytest.raises(LowtideError, match="must name its grid data"):
        prepare(load(), tmp_path, made_up=False)


def test_unreadable_files_are_named(load, tmp_path):
    with pytest.raises(LowtideError, match=r"not valid TOML.*line 2"):
        load("rounds 3")
    with pytest.raises(LowtideError, match="not UTF-8"):
        load(encoding="utf-16")
    with pytest.raises(LowtideError, match="too large"):
        load("#" * 2_000_000)
    with pytest.raises(LowtideError, match="No such file"):
        runfile.load(tmp_path / "absent.toml")


def test_a_redis_password_is_not_recorded(load):
    assert "hunter2" not in str(load("", "carbon.source=redis://:hunter2@127.0.0.1").record())


KEYS = [
    f"{section}.{key}"
    for section, field in Settings.model_fields.items()
    for key in field.annotation.model_fields
]
VALUES = st.text(max_size=12) | st.sampled_from(
    ["inf", "1e999 g", "9" * 400 + "%", "[]", "[{}]", "{a=1}", "07:00:00", "9999-12-31T24:00"]
)


@given(key=st.sampled_from(KEYS), value=VALUES)
def test_any_value_gives_settings_or_a_clear_error(key, value):
    try:
        settings = runfile.load(Path(__file__).parents[1] / "examples/cifar10.toml", [f"{key}={value}"])
    except LowtideError as error:
        assert key.partition(".")[0] in str(error)
    else:
        assert settings.record().keys() == Settings.model_fields.keys() - {"tracking"}


def test_the_docs_list_every_key():
    page = (Path(__file__).parents[1] / "docs/run-file.md").read_text()
    assert [key for key in KEYS if f"`{key.partition('.')[2]}`" not in page] == []


def test_quantities_are_printed_in_a_fitting_unit():
    assert [units.format_grams(g) for g in (0, 0.0336, 150, 2500)] == ["0 g", "33.6 mg", "150 g", "2.5 kg"]
    assert [units.format_bytes(b) for b in (0, 999, 1_250_000)] == ["0 B", "999 B", "1.25 MB"]


def test_a_tasks_secrets_stay_out_of_its_record():
    record = Settings.model_validate({"task": {"hf_token": "s3", "API-KEY": "s3", "max_tokens": 9}}).record()
    assert "s3" not in str(record) and record["task"]["max_tokens"] == 9


@pytest.mark.parametrize(
    ("text", "method"),
    [
        ("rounds = 20", "memory"),
        ("rounds = 19", "fedavg"),
        ('deadline = "19h"', "fedavg"),
        ('deadline = "19h"\n[carbon]\nsource = "feed"', "memory"),
        ('deadline = "19h"\n[carbon]\nsource = "feed"\n[fleet]\nsolar = {}', "fedavg"),
        ("rounds = 19\n[aggregation]\nclip = 2", "fedavg"),
        ('rounds = 19\n[aggregation]\nmethod = "memory"', "memory"),
    ],
)
def test_a_run_too_short_for_memory_to_settle_averages(tmp_path, text, method):
    assert runfile.parse(f"[task]\n[run]\n{text}", tmp_path / "run.toml").aggregation.method == method
