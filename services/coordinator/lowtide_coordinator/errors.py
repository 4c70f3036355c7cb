"""The ways in which a request can fail without being malformed."""

from lowtide.errors import LowtideError


class NotFound(LowtideError):
    """There is no such run, file or agent."""


class Conflict(LowtideError):
    """It cannot be done as things stand."""


class Interrupted(LowtideError):
    """The run was closed while the request waited on it."""

    def __init__(self) -> None:
        super().__init__("The coordinator is between runs.")
