"""`lowtide status`. It is run often, so it imports nothing slow."""

import json
from http.client import HTTPConnection, HTTPException
from typing import Any

import typer

from lowtide import addresses
from lowtide.errors import LowtideError
from lowtide.units import format_bytes, format_grams

PATIENCE_S = 10.0


def fetch(address: str) -> dict[str, Any]:
    where = address.removeprefix("http://").partition("/")[0]
    connection = HTTPConnection(*addresses.loopback(where), timeout=PATIENCE_S)
    try:
        connection.request("GET", "/status")
        status: dict[str, Any] = json.load(connection.getresponse())
        status["phase"]
    except OSError as error:
        raise LowtideError(
            f"No coordinator answers at {where} ({error.strerror or error}). "
            "Give --http the address that it printed for its status."
        ) from None
    except (HTTPException, ValueError, KeyError, TypeError):
        raise LowtideError(f"What answers at {where} is not a coordinator's HTTP address.") from None
    return status


def show(status: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(status, indent=2))
        return
    budget_g, score, until = status["budget_g"], status["score"], status["waiting_until"]
    value = score and score["metrics"].get(status["metric"])
    lines = {
        "Round": "{round} of {rounds} ({phase}), {open_jobs} jobs open".format(**status),
        "Waiting": status["waiting_for"]
        and f"for {status['waiting_for']}{f', until {until}' if until else ''}",
        "Clients": "{clients_online} of {clients} online, {clients_excluded} excluded".format(**status),
        "Score": value is not None and f"{status['metric']} {value:.4g} on {score['samples']:,} samples",
        "Carbon": format_grams(status["carbon_g"]) + (f" of {format_grams(budget_g)}" if budget_g else ""),
        "Bytes": f"{format_bytes(status['bytes_up'])} up, {format_bytes(status['bytes_down'])} down",
    }
    for title, text in lines.items():
        if text:
            typer.echo(f"{title:<8} {text}")
