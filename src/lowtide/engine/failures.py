"""Tells a run whose task is broken from one with a few bad clients."""

from collections.abc import Collection

from lowtide.errors import LowtideError
from lowtide.ledger import Entry

PATIENCE_STEPS = 3
MOST_STEPS_BEFORE_TRAINING = 5


class Failures:
    """Not saved, since whoever restarts a run may have mended its clients."""

    def __init__(self) -> None:
        self.clients: dict[str, str] = {}  # whose last job failed or was refused, and why
        self._fruitless_steps = 0
        self._waiting = False

    @property
    def latest(self) -> str:
        return next((f"For {name}, {detail}." for name, detail in reversed(self.clients.items())), "")

    def note(self, step: Collection[Entry]) -> None:
        for entry in step:
            self.clients.pop(entry.job.client, None)
            if entry.outcome in ("failed", "refused"):
                self.clients[entry.job.client] = entry.detail
        if any(entry.outcome == "accepted" for entry in step):
            self._fruitless_steps = 0
        elif any(entry.job.client in self.clients for entry in step):
            self._fruitless_steps += 1

    def rejoined(self, name: str) -> None:
        if self._waiting:  # It may have been mended.
            self.clients.pop(name, None)

    def stall(self, present: Collection[str], fleet: Collection[str], *, trained: bool) -> bool:
        """Whether to wait for absent clients, since all that are present fail. Raises if none is absent."""
        everyone = bool(present) and all(name in self.clients for name in present)
        self._waiting = everyone and self._fruitless_steps >= (PATIENCE_STEPS if trained else 1)
        if self._waiting and all(name in self.clients for name in fleet):
            raise LowtideError(f"The run stopped because every client's last job failed. {self.latest}")
        if not (trained or self._waiting) and self._fruitless_steps >= MOST_STEPS_BEFORE_TRAINING:
            raise LowtideError(f"The run stopped because every job in its first rounds failed. {self.latest}")
        return self._waiting
