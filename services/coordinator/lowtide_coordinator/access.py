"""The operator's credentials, and what each of them opens."""

import hmac
import json
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from lowtide import files, locks
from lowtide.addresses import Address
from lowtide.serving import is_token
from lowtide.units import HOUR_S
from lowtide_coordinator.identity import Identity

PAGE_TOKEN_S = 12 * HOUR_S
# The page's own files hold nothing of the coordinator's, and a browser needs them to sign in.
_PUBLIC = re.compile(r"/(page/[\w.]+)?")
_PAGE_ACTIONS = re.compile(r"/api/v1/runs/\d+/(pause|resume|stop)")


def page_token(admin: str, expires_s: float) -> str:
    """It is signed and not stored, so it outlasts a restart, and goes when the admin token is replaced."""
    expiry = str(int(expires_s))
    return f"{expiry}.{hmac.new(admin.encode(), f'page {expiry}'.encode(), 'sha256').hexdigest()[:32]}"


@dataclass(frozen=True, kw_only=True)
class Tokens:
    admin: str
    metrics: str | None  # none where anyone may read them

    def allow(self, method: str, path: str, given: str) -> bool:
        if is_token(given, self.admin) or _PUBLIC.fullmatch(path):
            return True
        if path == "/metrics":
            return self.metrics is None or is_token(given, self.metrics)
        return self._is_for_page(given) and bool(method == "GET" or _PAGE_ACTIONS.fullmatch(path))

    def _is_for_page(self, given: str) -> bool:
        match = re.match(r"[0-9]{1,12}", given)
        expires_s = int(match[0]) if match else 0
        return time.time() < expires_s and is_token(given, page_token(self.admin, expires_s))


def publish(folder: Path, admin: str, identity: Identity | None, *, near: Address, far: Address) -> BinaryIO:
    """Write what the commands need to reach this coordinator. They trust it while the result is open."""
    credential = {
        "format": 1,
        "address": str(far),
        "local_address": str(near),
        "token": admin,
        "tls": identity and {"authority": identity.authority, "server_name": identity.server_name},
    }
    files.write_secret(folder / "admin.json", json.dumps(credential, indent=2))
    return locks.hold(folder / "admin.json")
