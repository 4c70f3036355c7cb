"""Reads a run file and its `--set` overrides into settings."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tomli
from pydantic import ValidationError

from lowtide.errors import LowtideError
from lowtide.settings import Settings
from lowtide.validation import explain

LARGEST_RUN_FILE = 1_000_000


def read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(LARGEST_RUN_FILE + 1)
    except OSError as error:
        raise LowtideError(
            f"Cannot read the run file {path}: {error.strerror}. "
            "Name another, or write one with `lowtide init`."
        ) from None
    except UnicodeDecodeError:
        raise LowtideError(f"{path} is not UTF-8 text. A run file is TOML, saved as UTF-8.") from None


def document_of(text: str, path: Path) -> dict[str, Any]:
    if len(text) > LARGEST_RUN_FILE:
        raise LowtideError(
            f"{path} is too large for a run file: the limit is 1 MB. Check that it is the right file."
        )
    try:
        return tomli.loads(text)
    except (ValueError, RecursionError) as error:
        raise LowtideError(f"{path} is not valid TOML: {error}.") from None


def _value(text: str) -> Any:
    """A TOML value, or else the text itself, so that a shell need not quote strings twice."""
    try:
        return tomli.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def split_values(text: str) -> list[str]:
    """Values separated by commas. A comma inside a TOML array or table is part of its value."""
    values: list[str] = []
    for part in text.split(","):
        if values and values[-1].lstrip().startswith(("[", "{")) and isinstance(_value(values[-1]), str):
            values[-1] += f",{part}"
        else:
            values.append(part)
    return [value.strip() for value in values]


def _override(document: dict[str, Any], assignment: str) -> None:
    key, equals, text = assignment.partition("=")
    *tables, last = key.strip().split(".")
    if not equals or not (tables or isinstance(_value(text), dict)):
        raise LowtideError(f"--set {assignment}: write it as section.key=value, such as run.rounds=20.")
    for name in tables:
        document = document.setdefault(name, {})
        if not isinstance(document, dict):
            raise LowtideError(f"--set {assignment}: {name} is not a table. Set {name} itself.")
    document[last] = _value(text.strip())


def load(path: Path, overrides: Iterable[str] = ()) -> Settings:
    return parse(read(path), path, overrides)


def parse(text: str, path: Path, overrides: Iterable[str] = ()) -> Settings:
    """As if `text` were the file at `path`."""
    document = document_of(text, path)
    for assignment in overrides:
        _override(document, assignment)
    return validated(document, str(path)).at(path.parent)


def validated(document: dict[str, Any], origin: str) -> Settings:
    try:
        return Settings.model_validate(document)
    except ValidationError as error:
        raise LowtideError(f"{origin}: {explain(error)}") from None
