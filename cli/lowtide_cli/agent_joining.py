"""What joining a coordinator does to the options that an agent remembers."""

from pathlib import Path
from typing import Any

from lowtide import invitation
from lowtide.errors import LowtideError
from lowtide.tensors import digest
from lowtide.wire import coordinator_pb2 as pb
from lowtide_agent import enrolment
from lowtide_agent.line import Route

# The first three say what data it trains on, which was meant for one coordinator only.
_OF_THE_PROJECT = "run-file", "set", "index", "coordinator"


def given_invitation(given: dict[str, Any]) -> pb.Invitation | None:
    if "secrets" not in given:
        return invitation.read(given["join"]) if given.get("join") else None
    if "coordinator" not in given or given.get("join"):
        raise LowtideError("--secrets takes the place of --join, and needs --coordinator HOST:PORT.")
    return invitation.from_secrets(Path(given["secrets"]), given["coordinator"])


def _authority(route: Route | None) -> str | None:
    return digest(route.authority.encode()) if route else None


def of_this_project(texts: dict[str, Any], folder: Path, route: Route | None) -> dict[str, Any]:
    """A coordinator is known by its certificate authority. Options that name none go with the saved route."""
    now = _authority(route)
    before = texts.get("authority") or (_authority(enrolment.saved(folder)) if texts else now)
    stale = _OF_THE_PROJECT if now and now != before else ()
    return {key: text for key, text in texts.items() if key not in stale} | {"authority": now or before}


def as_invited(texts: dict[str, Any], invited: pb.Invitation) -> dict[str, Any]:
    """A site's own address for the coordinator lasts until the coordinator moves."""
    texts = dict(texts)
    if texts.get("invited-to") != invited.address:
        texts.pop("coordinator", None)
    if invited.region:
        texts["invited-in"] = invited.region
    return texts | {"invited-to": invited.address}
