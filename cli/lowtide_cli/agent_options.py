"""An agent's options: those given now, over those that it remembers, over those of its join string."""

import json
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from lowtide import addresses, files, fleet, locks, runfile, units
from lowtide.energy import IdleWatts, NamedProfile, Pue
from lowtide.errors import LowtideError
from lowtide.messages import Name
from lowtide.settings import Duration, Settings
from lowtide.site import Site
from lowtide.validation import explain
from lowtide.wire import coordinator_pb2 as pb
from lowtide_agent import enrolment
from lowtide_agent.byte_cap import LEAST_BYTES
from lowtide_agent.line import Route
from lowtide_cli import agent_joining

_OPTIONS = "options.json"


def _cap(text: str) -> int | None:
    if text.lower() == "none":
        return None
    if (size := units.parse_bytes(text)) < LEAST_BYTES:
        raise ValueError(f"it must be over {units.format_bytes(LEAST_BYTES + 1000)}, to leave room for a job")
    return size


def _meter(text: str) -> str:
    if not re.fullmatch(r"auto|off|\d+-[0-9a-f]{4}", text := text.lower()):
        raise ValueError('it is "auto", "off", or the address of one INA219, such as "1-0040"')
    return text


class Options(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), allow_inf_nan=False)

    format: Literal[1]
    run_file: Path
    overrides: list[str] = Field([], alias="set")
    name: Name
    index: int | None = None
    region: Name | None = None
    coordinator: str | None = None
    profile: NamedProfile | None = None
    device: str = "auto"
    sleep: Duration = 0.0
    monthly_cap: Annotated[int | None, BeforeValidator(_cap)] = None
    meter: Annotated[str, BeforeValidator(_meter)] = "auto"
    shunt: float | None = Field(None, ge=1e-6, le=100)
    idle_watts: IdleWatts | None = None
    pue: Pue | None = None
    battery: str = "auto"
    battery_wh: float | None = Field(None, ge=1e-6, le=1e9)
    reserve: Annotated[float, BeforeValidator(units.parse_share), Field(lt=1)] = 0.2

    @property
    def address(self) -> str | None:
        return self.coordinator and str(addresses.parse(self.coordinator))

    def settings(self) -> Settings:
        return runfile.load(self.run_file, self.overrides)

    def site(self, settings: Settings) -> Site:
        site = _site(settings, self.index)
        site.name = self.name
        return site


def _site(settings: Settings, index: int | None) -> Site:
    if index is None:
        return Site(name="", seed=settings.run.seed)
    if index >= settings.fleet.clients:
        raise LowtideError(f"--index must be below fleet.clients, which is {settings.fleet.clients}.")
    return fleet.sites(settings)[index]


def _remembered(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return {}
    except (ValueError, TypeError):
        raise LowtideError(f"Cannot read {path}. Delete it, and give the agent's options again.") from None


def _settings(given: dict[str, Any]) -> Settings:
    return runfile.load(Path(given.get("run-file", "run.toml")), given.get("set", ()))


def _name(state: Path, given: dict[str, Any]) -> str:
    """With no hint, it is the one agent that has enrolled from here."""
    if "name" in given:
        return str(given["name"])
    if "index" in given:
        return _site(_settings(given), given["index"]).name
    known = sorted(str(_remembered(path).get("name")) for path in state.glob(f"*/{_OPTIONS}"))
    if len(known) > 1:
        raise LowtideError(f"{state} holds several agents. Choose with --name: {', '.join(known)}.")
    return known[0] if known else socket.gethostname()


@dataclass(frozen=True)
class Choice:
    options: Options
    texts: dict[str, Any]  # as they were given
    kept: dict[str, Any]  # without those given now, if it has others that have worked
    folder: Path
    invited: pb.Invitation | None
    offered: Route | None  # by the join string, or else saved

    def route(self) -> Route:
        """With a join string, it is good only for enrolling."""
        if not (route := self.offered):
            raise LowtideError(
                f"{self.options.name} is not enrolled. Give --join a string from `lowtide token`."
            )
        return route.model_copy(update={"address": self.options.address or route.address})

    def remember(self, *, worked: bool) -> None:
        files.write_secret(
            self.folder / _OPTIONS, json.dumps(self.texts if worked else self.kept, default=str)
        )


def _state(given: dict[str, Any]) -> Path:
    return Path(given["state"]).expanduser().absolute()


@contextmanager
def free_index(given: dict[str, Any]) -> Iterator[int]:
    """Held for the block, so that copies of one container each play another client."""
    if given.keys() & {"index", "name"}:
        raise LowtideError("--any-index chooses the index and the name, so leave those out.")
    for index in range(clients := _settings(given).fleet.clients):
        try:
            lock = locks.lock_folder(_state(given) / "indices" / str(index))
        except LowtideError:
            continue
        with lock:
            yield index
        return
    raise LowtideError(f"All {clients} clients of [fleet] have an agent already. Raise fleet.clients.")


def choose(given: dict[str, Any]) -> Choice:
    """With --secrets it is a deployment's, which gives every option each time, so none is remembered."""
    invited, state, deployed = agent_joining.given_invitation(given), _state(given), "secrets" in given
    given = {key: value for key, value in given.items() if key not in ("join", "secrets", "state")}
    folder = enrolment.folder_of(state, name := _name(state, given))
    route = enrolment.route_of(invited) if invited else enrolment.saved(folder)
    kept = agent_joining.of_this_project({} if deployed else _remembered(folder / _OPTIONS), folder, route)
    kept = agent_joining.as_invited(kept, invited) if invited else kept
    texts = {"format": 1, "name": name, "run-file": Path("run.toml").absolute()} | kept | given
    try:
        options = Options.model_validate({"region": texts.get("invited-in")} | texts)
    except ValidationError as error:
        raise LowtideError(f"--{explain(error)}") from None
    if options.index is not None and not options.region and (made_up := options.settings().fleet).regions:
        options.region = fleet.region_of(made_up, options.index, made_up.regions)
    return Choice(options, texts, kept if "run-file" in kept else texts, folder, invited, route)
