"""The commands and code of the manual's reference pages, with local servers in place of outside ones."""

import ast
import json
import re
import shutil
import sys
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
import redis

from lowtide.carbon.redis_source import RedisSource
from lowtide.carbon.trace_file import read_trace
from lowtide.errors import LowtideError
from lowtide.site import Site
from lowtide.units import format_time, parse_time
from tests.browser import chromium
from tests.carbon import mocks
from tests.commands.conftest import until
from tests.conftest import unavailable
from tests.manual import PAGES, ROOT, blocks, command_lines, shown

# These install, or take minutes to hours. CI itself runs `make test`, and test_installed.py runs the demo.
NOT_RUN = "make ", "pip install ", "python -m benchmarks."


@pytest.fixture
def shell(lowtide, tmp_path):
    """Runs a line in the folder that the README's `lowtide init` made."""

    def start(line, swaps=None):
        for theirs, ours in (swaps or {}).items():
            assert theirs in line, "it would reach a server that is not the test's"
            line = line.replace(theirs, ours)
        setting = f"export PATH={Path(sys.executable).parent}:$PATH no_proxy='*'"
        return lowtide("-ec", f"{setting}; {line}", launcher=["bash"])

    (tmp_path / "run.toml").unlink()
    start(shown("README.md", "lowtide init")).ends()
    return start


def test_every_command_is_run_by_some_test():
    sources = "".join(path.read_text() for path in ROOT.glob("tests/**/*.py"))
    asked = {
        shown(*ast.literal_eval(pair)) for pair in re.findall(r'shown(\(\s*"[^"]+",\s*"[^"]+"\s*\))', sources)
    }
    lines = {line for page in PAGES if page.name != "tutorial.md" for line in command_lines(page)}
    assert {line for line in lines - asked if not line.startswith(NOT_RUN)} == set()


@pytest.mark.long
def test_the_readme(shell, tmp_path):
    shell(shown("README.md", "lowtide check")).ends()
    shell(shown("README.md", "lowtide simulate")).ends()
    assert json.loads((tmp_path / "runs/a/summary.json").read_text())["accuracy"] > 0.9
    assert "Traffic" in shell(shown("docs/traffic.md", "lowtide estimate")).ends().stdout


@pytest.mark.long
def test_comparing(shell):
    """With few rounds, since these are 34 runs."""
    for line, arm in {
        shown("docs/comparing.md", "lowtide compare run.toml --arm oort,lowtide --seeds"): "oort",
        shown("docs/comparing.md", "lowtide compare run.toml --vary"): "aggregation.method=fedavg",
        shown("docs/traffic.md", "lowtide compare"): "compression.method=off",
    }.items():
        assert arm in shell(f"{line} --set run.rounds=8").ends().stdout


def test_carbon_files(shell, tmp_path):
    header = "Datetime (UTC),Zone id,Carbon intensity gCO₂eq/kWh (direct)\n"
    for zone, value in {"US-CAL-CISO": 200, "US-MIDA-PJM": 400}.items():
        rows = "".join(f"2024-01-01 0{hour}:00:00,{zone},{value}\n" for hour in range(3))
        (tmp_path / f"{zone}_2024_hourly.csv").write_text(header + rows, "utf-8")
    shell(shown("docs/carbon-files.md", "lowtide carbon import")).ends()
    assert "2024-01-01T02:00:00Z,PJM,400.00" in (tmp_path / "grid.csv").read_text()
    (tmp_path / "plain.csv").write_text(blocks("docs/carbon-files.md", "csv")[0])
    assert [*read_trace(tmp_path / "plain.csv").series] == ["north"]


@pytest.mark.long
def test_a_year_of_the_eias(shell, tmp_path):
    def eia(path, query, headers):
        head = mocks.eia(path.replace("2024", "2021"), query, headers).splitlines(keepends=True)[0]
        start_s = parse_time("2024-01-01T01:00Z" if "Jan" in path else "2024-07-01T01:00Z")
        return head + "".join(f"PJM,{format_time(start_s + 3600 * n)},10,5,5\n" for n in range(96)).encode()

    with mocks.serving(eia) as server:
        shell(shown("docs/carbon.md", "lowtide carbon fetch") + f" --url {server.url}").ends()
    assert "PJM" in shell(shown("docs/carbon.md", "lowtide carbon show")).ends().stdout
    shell(shown("docs/carbon.md", "lowtide simulate")).ends()
    assert ",PJM," in (tmp_path / "runs/us/ledger.csv").read_text()


@pytest.mark.long
def test_feeds(shell, redis_url):
    def publishes(region, line, swaps=None):
        def known():
            with suppress(LowtideError):
                return source.grid(source.now()).reading(region).known

        (feed := shell(line, swaps)).says("Publishing")
        with closing(RedisSource(redis_url)) as source:
            until(known)
        feed.kill()
        redis.Redis.from_url(redis_url).flushall()

    swaps = {"redis://127.0.0.1:6379": redis_url, ":7302": ":0"}
    publishes("CAISO_PGE", shown("docs/feed.md", "lowtide feed bundled"), swaps)
    for region, line, secrets, provider in [
        ("CISO", shown("docs/feed.md", "ELECTRICITY_MAPS_TOKEN"), [mocks.TOKEN], mocks.electricity_maps),
        (
            "CAISO_NORTH",
            shown("docs/feed.md", "WATTTIME_USER"),
            [mocks.USER, mocks.PASSWORD],
            mocks.WattTime(),
        ),
    ]:
        with mocks.serving(provider) as server:
            local = f" --url {server.url} --redis {redis_url} --http 0"
            publishes(region, line.replace("...", "{}").format(*secrets) + local)


@pytest.mark.long
def test_a_coordinator_and_its_agents(shell, office, tmp_path):
    if not shutil.which("curl"):
        unavailable("needs curl")
    coordinator = office()
    level = blocks("docs/edge.md", "python")[0].replace("/run/controller", str(tmp_path))
    (tmp_path / "solar.py").write_text(level)
    (tmp_path / "percent").write_text("80")
    joining = f" --join {coordinator.token(region='CAISO_PGE')} --name "
    shell(shown("docs/edge.md", "lowtide agent") + joining + "solar")
    until(
        lambda: [agent["battery"] for agent in coordinator.ask("GET", "/agents")] == [0.75]
    )  # Of what is above the reserve.
    shell(shown("docs/operating.md", "lowtide submit") + " --set run.min_clients=1").ends()
    assert coordinator.ended()["state"] == "finished"
    assert coordinator.run(2)["state"] == "scheduled"

    shell(shown("docs/traffic.md", "lowtide agent") + joining + "capped").says("training samples")
    until(lambda: len(coordinator.ask("GET", "/agents")) == 2)
    status = shell(shown("docs/api.md", "printf"), {"http://127.0.0.1:7301": coordinator.url})
    assert status.summary().keys() == coordinator.ask("GET", "/status").keys()
    with chromium() as browser:
        page = browser.new_page()
        page.goto(shell(shown("docs/monitoring.md", "lowtide page")).ends().stdout.strip())
        page.wait_for_selector("text=off-grid")


def test_the_codec():
    weight, variance = np.random.default_rng(0).normal(size=(2, 100)).astype(np.float32)
    names = {"tensors": {"weight": weight, "norm.running_var": variance}}
    exec(blocks("docs/codec.md", "python")[0], names)
    assert (names["approximation"]["norm.running_var"] == variance).all()
    assert np.count_nonzero(names["approximation"]["weight"]) == 50


def test_sharing_by_writer():
    writers = np.arange(40) % 4
    names = dict.fromkeys(["x", "y", "writers", "heldout_x", "heldout_y", "heldout_writers"], writers)
    exec(blocks("docs/datasets.md", "py")[0], names := names | {"site": Site(name="a", index=0, count=4)})
    assert len({int(x) for part in ("train", "heldout") for x in names[part][0]}) == 1
