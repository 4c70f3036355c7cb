"""The operator's credentials, and the check on every HTTP request before any of it is read."""

import json
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from fastapi.responses import JSONResponse
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from lowtide import files, locks
from lowtide.addresses import Address
from lowtide.errors import LowtideError
from lowtide_coordinator.identity import Identity

LARGEST_BODY = 8_000_000
_SHORTEST_TOKEN = 32


def token(path: Path) -> str:
    """Made at the first start, or at the next after its file is deleted."""
    if not path.exists():
        files.write_secret(path, f"{secrets.token_urlsafe(32)}\n")
    if len(secret := path.read_text().strip()) < _SHORTEST_TOKEN:
        raise LowtideError(
            f"{path} must hold {_SHORTEST_TOKEN} characters or more. Delete it to get a new one."
        )
    return secret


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


@dataclass(frozen=True, kw_only=True)
class Guard:
    """A browser cannot send another site a bearer token unasked, so this also keeps web pages out."""

    app: ASGIApp
    admin: str
    metrics: str | None  # none where anyone may read them

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope["path"], Headers(scope=scope)) or self.app)(scope, receive, send)

    def _refusal(self, path: str, headers: Headers) -> JSONResponse | None:
        lesser = {"/healthz": None, "/metrics": self.metrics}.get(path, self.admin)
        given = headers.get("authorization", "").encode("latin-1")
        if not any(
            t is None or secrets.compare_digest(given, f"Bearer {t}".encode()) for t in (lesser, self.admin)
        ):
            detail = "This needs the coordinator's admin credential."
            return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        if "transfer-encoding" in headers:
            return JSONResponse({"detail": "A request must state its Content-Length."}, 411)
        if int(headers.get("content-length", 0)) > LARGEST_BODY:
            return JSONResponse({"detail": f"A request may hold {LARGEST_BODY:,} bytes at most."}, 413)
        return None
