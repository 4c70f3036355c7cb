"""Who may connect: enrolled agents, and the join strings that let more in. Only hashes are kept."""

import secrets
import threading
import time
from collections import Counter

from pydantic import BaseModel

from lowtide.engine import Refused
from lowtide.errors import suggest
from lowtide.tensors import digest
from lowtide_coordinator.errors import NotFound
from lowtide_coordinator.records import Records, Table

SHORTEST_CREDENTIAL = 32
_NEVER_S, _MOST_STANDING_USES = 1e12, 100_000


def _hashed(secret: str) -> str:
    """Secrets are random and long, so a quick hash will do. Looking one up by it leaks nothing by timing."""
    return digest(secret.encode())


class Terms(BaseModel):
    expires_s: float
    uses: int
    standing: bool = False  # from a file, and not a join string


class Enrolment(BaseModel):
    credential: str
    invitation: str
    enrolled_s: float
    revoked: bool = False


class Roster:
    def __init__(self, records: Records) -> None:
        self._invitations = Table(records, "invitation", Terms)
        self.agents = Table(records, "agent", Enrolment)
        self._names = {row.credential: name for name, row in self.agents.copy().items()}
        self._used = Counter(row.invitation for row in self.agents.copy().values())
        self._lock = threading.Lock()

    def invite(self, terms: Terms) -> str:
        invitations, secret = self._invitations, secrets.token_urlsafe(18)
        invitations.delete(key for key, old in invitations.copy().items() if old.expires_s <= time.time())
        invitations.put(_hashed(secret), terms)
        return secret

    def cancel_invitations(self) -> None:
        self._invitations.delete(key for key, terms in self._invitations.copy().items() if not terms.standing)

    def stand_open(self, secret: str | None) -> bool:
        """Let in whoever has `secret`, and none who have an earlier one. Gives whether it still works."""
        invitations, key = self._invitations, secret and _hashed(secret)
        for old, terms in invitations.copy().items():
            if terms.standing and old != key:
                self._void(old)
        if key and not invitations.get(key):
            invitations.put(key, Terms(expires_s=_NEVER_S, uses=_MOST_STANDING_USES, standing=True))
        return bool(secret and self.terms_of(secret))

    def terms_of(self, secret: str) -> Terms | None:
        terms = self._invitations.get(_hashed(secret))
        return (
            terms
            if terms and (terms.uses > 0 or not terms.standing) and time.time() < terms.expires_s
            else None
        )

    def name_of(self, credential: str) -> str | None:
        name = self._names.get(_hashed(credential), "")
        return name if (row := self.agents.get(name)) and not row.revoked else None

    def count(self) -> int:
        return sum(not row.revoked for row in self.agents.copy().values())

    def revoked(self) -> list[str]:
        return [name for name, row in self.agents.copy().items() if row.revoked]

    def enrol(self, secret: str, name: str, credential: str, previous: str) -> None:
        row = Enrolment(credential=_hashed(credential), invitation=_hashed(secret), enrolled_s=time.time())
        with self._lock:
            if self.name_of(credential) == name:
                return
            old, terms = self.agents.get(name), self.terms_of(secret)
            if terms is None or self._used[row.invitation] >= terms.uses:
                raise Refused("Its join string is used up. Get another with `lowtide token`.")
            if len(credential) < SHORTEST_CREDENTIAL or row.credential in self._names:
                raise Refused("Its credential is too short, or is not new. Enrol it from a new --state.")
            if old and not old.revoked and self.name_of(previous) != name:
                raise Refused(
                    f"An agent named {name!r} is already enrolled. Give this one another --name, "
                    "or first revoke that one with `lowtide agents --revoke`."
                )
            if old and (earlier := self._invitations.get(old.invitation)):
                # Uses are counted by the agents' rows, and this one is about to be replaced.
                self._invitations.put(old.invitation, earlier.model_copy(update={"uses": earlier.uses - 1}))
                self._used[old.invitation] -= 1
            self.agents.put(name, row)
            self._names.pop(old.credential if old else "", None)
            self._names[row.credential] = name
            self._used[row.invitation] += 1

    def revoke(self, name: str) -> None:
        """Its join string goes too, or it could enrol again under another name."""
        with self._lock:
            if not (row := self.agents.get(name)):
                raise NotFound(f"No agent is named {name!r}. {suggest(name, self.agents.copy())}")
            self._void(row.invitation)
            self.agents.put(name, row.model_copy(update={"revoked": True}))

    def _void(self, key: str) -> None:
        """A standing secret is remembered as void, or the next start would read it from its file again."""
        if (terms := self._invitations.get(key)) and terms.standing:
            self._invitations.put(key, terms.model_copy(update={"uses": 0}))
        else:
            self._invitations.delete([key])
