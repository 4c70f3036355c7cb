"""Services that give a grid's intensity as it happens, and their forecast of it."""

import os
from typing import Protocol

from lowtide.carbon import Provenance
from lowtide.carbon.formats.replies import Reply, parse_reply
from lowtide.carbon.series import Series
from lowtide.errors import LowtideError
from lowtide_feed.web import Service, Unavailable


class Provider(Protocol):
    service: Service
    provenance: Provenance
    advice: str  # for when it refuses

    def region(self, name: str) -> str:
        """What it calls the region that a user has named."""

    async def ask(self, region: str, since_s: float, now_s: float) -> tuple[Series, Series]:
        """The values from `since_s` on, as far as it has them, and its forecast."""


def secret(variable: str) -> str:
    """From the environment, since any user of a machine can read a process's arguments."""
    if not (value := os.environ.get(variable, "").strip()):
        raise LowtideError(f"Set {variable} in the environment.")
    return value


def checked_token(token: object) -> str:
    """An error about a header would show its value."""
    if not (
        isinstance(token, str) and token.isascii() and token.isprintable() and token.strip() == token != ""
    ):
        raise Unavailable("The provider's token is not plain text on one line.")
    return token


def reply_of(service: Service, content: bytes) -> Reply:
    try:
        return parse_reply(content)
    except ValueError as error:
        raise Unavailable(f"Cannot read the answer of {service.name}: {error}") from None
