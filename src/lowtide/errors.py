"""Errors that a user can act on. The CLI prints their text with no traceback."""

import sysconfig
import textwrap
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class LowtideError(Exception):
    """Something is wrong with the input or the surroundings. The text names the cause."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the known name nearest to `word`, or else lists some."""
    names = {name.lower(): name for name in sorted(known)}
    if near := get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {names[near[0]]!r}?"
    listed = ", ".join(list(names.values())[:12]) + (", ..." if len(names) > 12 else "")
    return f"Choose from: {listed}." if names else "None is expected here."


@contextmanager
def reading(key: str) -> Iterator[None]:
    """Turn a parser's complaint into one about `key`."""
    try:
        yield
    except ValueError as error:
        raise LowtideError(f"{key}: {error}.") from None


def is_users(filename: str) -> bool:
    """Whether a file of code is neither Python's, Lowtide's nor an installed library's."""
    libraries = (sysconfig.get_path("stdlib"), str(Path(__file__).parent), "<")
    return not filename.startswith(libraries) and "-packages" not in filename


def _origin(error: BaseException) -> str:
    """The deepest line of the user's own code that the error passed through."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_users(frame.filename):
            return f" ({frame.filename}, line {frame.lineno})"
    return ""


@contextmanager
def blame(culprit: str) -> Iterator[None]:
    """Run a user's code, and turn whatever it raises into a short error that points at their line."""
    try:
        yield
    except LowtideError:
        raise
    except (Exception, SystemExit) as error:
        text = textwrap.shorten(str(error), 500)
        raise LowtideError(f"{culprit} raised {type(error).__name__}: {text}{_origin(error)}") from error
