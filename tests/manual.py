"""Reads the manual's commands and code, for tests to run as they are printed."""

import re

from tests.commands.conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```(?:{language})\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def command_lines(page):
    text = re.sub(r" \\\n +", " ", "".join(blocks(page, "sh|console"))).replace("|\n", "|")
    return [line.removeprefix("$ ").partition(" #")[0].strip() for line in text.splitlines()]


def shown(page, start):
    """The one command of `page` that starts so. A test checks that every command is asked for like this."""
    (line,) = (line for line in command_lines(page) if line.startswith(start))
    return line
