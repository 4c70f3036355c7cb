"""The manual's guides, run as they are printed, and the options, run files and links on every page."""

import csv
import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import typer

from lowtide import runfile
from lowtide_cli.commands import app
from tests.manual import PAGES, ROOT, blocks
from tests.redis_server import free_port


def commands(command=None, path=()):
    yield path, (command := command or typer.main.get_command(app))
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, (*path, name))


@pytest.mark.long
def test_the_tutorial(lowtide, tmp_path):
    """With other ports, and a pause for the reader to change terminals."""
    (tmp_path / "run.toml").unlink()
    script = "set -e; trap 'kill $(jobs -p); wait' EXIT\n" + "".join(blocks("docs/tutorial.md", "sh"))
    started = f"coordinator --listen {free_port()} --http 0 &\nuntil lowtide status; do sleep 0.2; done"
    path = f"PATH={Path(sys.executable).parent}:$PATH\n"
    done = lowtide("-c", path + script.replace("coordinator &", started), launcher=["bash"]).ends()
    assert "Promoted" in done.stdout or "Not promoted" in done.stdout
    assert json.loads((tmp_path / "runs/a/summary.json").read_text())["accuracy"] > 0.9
    assert (
        "Left out" in (tmp_path / "statement.html").read_text() and (tmp_path / "model.safetensors").exists()
    )
    use = blocks("docs/tutorial.md", "python")[0] + "print(trained(torch.zeros(2)).argmax().item())"
    assert lowtide("-c", use, launcher=[sys.executable]).ends().stdout == "0\n"


def test_from_python(lowtide):
    printed = lowtide("-c", blocks("docs/python.md", "python")[0], launcher=[sys.executable]).ends().stdout
    assert re.search(r"Accuracy +(9\d|100)\.\d%", printed)


@pytest.mark.long
def test_a_task_and_a_selector_of_your_own(lowtide, tmp_path):
    (tmp_path / "my_task.py").write_text(blocks("docs/tasks.md", "python")[0])
    (tmp_path / "thrifty.py").write_text(blocks("docs/methods.md", "python")[0])
    (tmp_path / "run.toml").write_text('[task]\nentry = "my_task.py:task"')
    selection = {"policy": "thrifty:Thrifty", "most_gco2_per_kwh": 300}
    summary = lowtide("up run.toml --out out --json", run={"rounds": 24}, selection=selection).summary()
    assert summary["accuracy"] > 0.9
    rows = csv.DictReader((tmp_path / "out/ledger.csv").read_text().splitlines())
    intensities = [float(row["gco2_per_kwh"]) for row in rows if row["kind"] == "train"]
    assert max(intensities) <= 300 and len(intensities) < 24 * 10


def test_every_command_that_is_shown_has_the_options_that_it_is_shown_with():
    known, seen = dict(commands()), 0
    for page in [*PAGES, ROOT / "k8s/templates/NOTES.txt"]:
        for line in re.findall(
            r"(?:^|[`(]|^ +|[.=] |coordinator )lowtide ([a-z][^`\n#)|{]*)", page.read_text(), re.MULTILINE
        ):
            words = shlex.split(line.rstrip("\\"))
            command = known.get(tuple(words[:2])) or known[words[0].strip(","),]
            options = {name for parameter in command.params for name in parameter.opts} | {"--help"}
            assert {w.strip("[]").partition("=")[0] for w in words if re.match(r"\[?--\w", w)} <= options, (
                line
            )
            seen += 1
    assert seen > 60


def test_every_run_file_that_is_shown_is_valid():
    for page in PAGES:
        for text in blocks(page, "toml"):
            assert runfile.parse(text if "[task]" in text else f"[task]\n{text}", page)


def test_every_command_and_option_has_help():
    for path, command in commands():
        assert command.help and all(parameter.help for parameter in command.params), path


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)# ]*)#?([^) ]*)\)", page.read_text()):
            found = page.parent / target if target else page
            assert found.exists(), f"{page.name} links to {target}"
            titles = re.findall(r"^#+ (.*)", found.read_text(), re.MULTILINE) if anchor else []
            slugs = [re.sub(r"[^\w -]", "", title.lower()).strip().replace(" ", "-") for title in titles]
            assert not anchor or anchor in slugs, f"{page.name} links to {target}#{anchor}"
