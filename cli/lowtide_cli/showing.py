"""The REST API's answers and the checks' findings, as lines for a terminal."""

from collections.abc import Iterable, Sequence
from json import dumps
from typing import Any, Literal, NamedTuple

import typer

from lowtide.units import format_bytes, format_grams

Answer = dict[str, Any]


class Finding(NamedTuple):
    check: str
    state: Literal["ok", "note", "failed"]
    text: str


def findings(found: Iterable[Finding], *, json: bool) -> None:
    """Print each as it comes, and exit with whether any failed."""
    seen = []
    for finding in found:
        seen.append(finding)
        if not json:
            colour = {"ok": "green", "note": "yellow", "failed": "red"}[finding.state]
            typer.echo(f"{typer.style(f'{finding.state:<7}', fg=colour)}{finding.check:<9}{finding.text}")
    if json:
        typer.echo(dumps([finding._asdict() for finding in seen], indent=2))
    raise typer.Exit(any(finding.state == "failed" for finding in seen))


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [["" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _score(progress: Answer) -> str | None:
    value = (score := progress["score"]) and score["metrics"].get(progress["metric"])
    return None if value is None else f"{progress['metric']} {value:.4g} on {score['samples']:,} samples"


def _carbon(progress: Answer) -> str:
    budget_g = progress["budget_g"]
    return format_grams(progress["carbon_g"]) + (f" of {format_grams(budget_g)}" if budget_g else "")


def _run_lines(run: Answer) -> dict[str, str | None]:
    lines = {
        "Run": "{id}, {name}: {state}".format(**run),
        "Error": run["error"],
        "Due": run["state"] == "scheduled" and run["due"],
        "Folder": run["folder"],
        "Model": run["promotion"],
    }
    if progress := run["progress"]:
        live, until = run["state"] in ("running", "paused"), progress["waiting_until"]
        ending = progress["ended_by"] and f", ended by its {progress['ended_by']}"
        lines |= {
            "Round": "{round} of {rounds}".format(**progress)
            + (" ({phase}), {open_jobs} jobs open".format(**progress) if live else ending or ""),
            "Waiting": live
            and progress["waiting_for"]
            and f"for {progress['waiting_for']}{f', until {until}' if until else ''}",
            "Clients": live
            and "{clients_online} of {clients} online, {clients_excluded} excluded".format(**progress),
            "Score": _score(progress),
            "Carbon": _carbon(progress),
            "Bytes": f"{format_bytes(progress['bytes_up'])} up, {format_bytes(progress['bytes_down'])} down",
        }
    return lines


def run(answer: Answer) -> str:
    return table(line for line in _run_lines(answer).items() if line[1])


def overview(answer: Answer) -> str:
    lines = _run_lines(answer["run"]) if answer["run"] else {"Run": "none yet: `lowtide submit RUN.toml`"}
    lines |= {
        "Trouble": answer["trouble"],
        "Queue": answer["queued"] and f"{answer['queued']} more",
        "Next": answer["scheduled"]
        and "run {id}, {name}, at {due} and every {every}".format(**answer["scheduled"]),
        "Agents": f"{answer['agents_online']} connected",
    }
    if cap := answer["cap"]:
        used, most = format_grams(cap["used_g"]), format_grams(cap["grams"])
        lines["Cap"] = f"{used} of {most} this {cap['period']}, which renews at {cap['renews']}"
    return table(line for line in lines.items() if line[1])


def _run_row(one: Answer) -> list[object]:
    progress = one["progress"]
    figures = (
        [f"{progress['round']}/{progress['rounds']}", _carbon(progress), _score(progress)]
        if progress
        else [None] * 3
    )
    return [one["id"], one["name"], one["state"], one["submitted"], *figures]


def runs(answer: list[Answer]) -> str:
    return table([["RUN", "NAME", "STATE", "SUBMITTED", "ROUNDS", "CARBON", "SCORE"], *map(_run_row, answer)])


def agents(answer: list[Answer]) -> str:
    answer = [
        one | {"battery": None if one["battery"] is None else f"{one['battery']:.0%}"} for one in answer
    ]
    keys = ["name", "state", "region", "samples", "meter", "battery", "in_run", "last_seen", "reason"]
    return table(
        [[key.upper().replace("_", " ") for key in keys], *([one[key] for key in keys] for one in answer)]
    )
