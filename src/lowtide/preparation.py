"""Everything that a run's settings name, found and checked before any process or socket is started."""

from dataclasses import dataclass
from pathlib import Path

from lowtide import fleet, tracking
from lowtide.carbon import BUNDLED, Source, open_source
from lowtide.carbon.fixed import NoGrid, WithFixed
from lowtide.errors import LowtideError, suggest
from lowtide.methods import Methods, load_methods
from lowtide.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Setup:
    settings: Settings
    methods: Methods
    source: Source
    start_s: float | None  # where a trace file is replayed from; None if the source has its own clock
    members: list[fleet.Member]  # of a made-up fleet; empty for a real one
    out: Path

    @property
    def state_folder(self) -> Path:
        return self.out / "state"

    @property
    def clients_folder(self) -> Path:
        """Where a made-up fleet keeps what real agents keep on their own machines."""
        return self.state_folder / "clients"


def _source(settings: Settings, *, made_up: bool) -> Source:
    carbon = settings.carbon
    if not (made_up or carbon.source or carbon.fixed):
        raise LowtideError(
            "A real fleet must name its grid data. Set carbon.source to a trace file, a redis:// address "
            f'or, to try things out, "{BUNDLED}".'
        )
    source = open_source(carbon.source or BUNDLED, settings.base) if made_up or carbon.source else NoGrid()
    return WithFixed(source, carbon.fixed) if carbon.fixed else source


def _members(settings: Settings, source: Source) -> list[fleet.Member]:
    members = fleet.members(settings, source.regions())
    names = {member.site.name for member in members}
    for key in ("keep", "exclude"):
        for name in sorted({*getattr(settings.screening, key)} - names):
            raise LowtideError(
                f"screening.{key}: the fleet has no client {name!r}. {suggest(name, sorted(names))}"
            )
    return members


def prepare(settings: Settings, out: Path, *, made_up: bool) -> Setup:
    tracking.wanted(settings)
    methods, source = load_methods(settings), _source(settings, made_up=made_up)
    return Setup(
        settings=settings,
        methods=methods,
        source=source,
        start_s=source.start_s(settings.run.start),
        members=_members(settings, source) if made_up else [],
        out=out.absolute(),
    )
