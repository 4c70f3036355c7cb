"""Pydantic's complaints about a user's settings, reworded in the user's terms."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError


def explain(error: ValidationError, prefix: str = "") -> str:
    """The first problem, as "key: what is wrong"."""
    return explain_problem(error.errors()[0], prefix)


def explain_problem(problem: Mapping[str, Any], prefix: str = "", *, echo: bool = True) -> str:
    # A key may be anyone's text, so it is escaped and cut short.
    key = ".".join(repr(str(part)[:100])[1:-1] for part in (prefix, *problem["loc"]) if part != "")
    if problem["type"].startswith("missing"):
        return f"{key} is missing."
    if problem["type"] == "value_error":
        text = str(problem["ctx"]["error"])
    else:
        text = (
            "should be a table" if problem["type"] == "model_type" else problem["msg"].removeprefix("Input ")
        )
        text += f", not {problem['input']!r:.60}" if echo else ""
    return f"{key}: {text}".removeprefix(": ") + ("" if text.endswith((".", "?")) else ".")
