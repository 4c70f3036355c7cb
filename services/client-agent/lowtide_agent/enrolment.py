"""Trades a join string for a credential of the agent's own, which it keeps in its folder."""

import hmac
import secrets
import time
from contextlib import closing
from pathlib import Path

from pydantic import ValidationError

from lowtide import addresses, files, invitation, wire
from lowtide.errors import LowtideError
from lowtide.tensors import digest
from lowtide.wire import coordinator_pb2 as pb
from lowtide_agent.connection import LONGEST_PAUSE_S, pauses
from lowtide_agent.line import Cut, Impostor, Line, Route

PATIENCE_S = 60.0
_ROUTE = "credential.json"


def folder_of(state: Path, name: str) -> Path:
    return state / digest(name.encode())[:24]  # A name may not be fit for a path.


def saved(folder: Path) -> Route | None:
    try:
        return Route.model_validate_json((folder / _ROUTE).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise LowtideError(f"Cannot read {folder / _ROUTE}. Delete it, and enrol again.") from None


def _credential(folder: Path, secret: str) -> str:
    """The same on every try, so a crash or a lost answer cannot lock the agent out of its own name."""
    if not (seed := folder / "seed").exists():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        files.write_secret(seed, secrets.token_hex(32))
    return hmac.new(seed.read_bytes(), secret.encode(), "sha256").hexdigest()


def _ask(route: Route, request: pb.EnrolRequest) -> None:
    give_up_s = time.monotonic() + PATIENCE_S
    for pause_s in pauses(LONGEST_PAUSE_S):
        try:
            with closing(Line(route)) as line:
                line.enrol(request)
            break
        except Impostor:
            raise LowtideError(
                f"What answers at {route.address} is not the coordinator that made this join string. "
                "Nothing was sent to it."
            ) from None
        except Cut as cut:
            if time.monotonic() > give_up_s:
                raise LowtideError(
                    f"No coordinator answers at {route.address} ({cut}). If it has another address, "
                    "give that with --coordinator."
                ) from None
        time.sleep(pause_s)


def route_of(invited: pb.Invitation, address: str | None = None) -> Route:
    """It is good only for enrolling."""
    return Route(
        address=str(addresses.parse(address or invited.address)),
        authority=invitation.authority_pem(invited),
        server_name=invited.server_name,
        credential=invited.secret,
    )


def enrol(folder: Path, name: str, invited: pb.Invitation, address: str | None = None) -> Route:
    """Giving the same join string again does nothing, even once it has expired."""
    inviting = route_of(invited, address)
    route = inviting.model_copy(update={"credential": _credential(folder, invited.secret)})
    old = saved(folder)
    previous = old.credential if old and old.authority == route.authority else ""
    if previous != route.credential:
        request = pb.EnrolRequest(
            protocol=wire.PROTOCOL_VERSION, name=name, credential=route.credential, previous=previous
        )
        _ask(inviting, request)
    files.write_secret(folder / _ROUTE, route.model_dump_json())
    return route
