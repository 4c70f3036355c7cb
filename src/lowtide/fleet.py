"""The made-up fleet of `[fleet]`: its clients' names, regions, devices and faults, drawn from the seed."""

from collections.abc import Sequence
from dataclasses import dataclass

from lowtide import seeds
from lowtide.carbon.grid import OFF_GRID
from lowtide.carbon.regions import not_among, resolve
from lowtide.energy import Profile
from lowtide.errors import LowtideError
from lowtide.settings import FleetSection, Settings
from lowtide.site import Site


@dataclass(frozen=True, kw_only=True)
class Member:
    site: Site
    region: str
    profile: Profile


def sites(settings: Settings) -> list[Site]:
    fleet, seed = settings.fleet, settings.run.seed
    corrupt = set(
        seeds.generator(seed, "corrupt").permutation(fleet.clients)[: fleet.corrupt.clients].tolist()
    )
    digits = max(2, len(str(fleet.clients - 1)))
    return [
        Site(
            name=fleet.names[index] if fleet.names else f"client-{index:0{digits}}",
            index=index,
            count=fleet.clients,
            made_up=True,
            seed=seed,
            alpha=fleet.alpha,
            corruption=fleet.corrupt if index in corrupt else None,
        )
        for index in range(fleet.clients)
    ]


def profile_of(fleet: FleetSection, index: int) -> Profile:
    profile, links = fleet.profiles[index % len(fleet.profiles)], fleet.links_mbit_s
    return profile.model_copy(update={"mbit_s": links[index % len(links)]}) if links else profile


def region_of(fleet: FleetSection, index: int, regions: Sequence[str]) -> str:
    supply = fleet.harvest or fleet.solar
    off_grid = (supply.clients or fleet.clients) if supply else 0
    return OFF_GRID if index < off_grid else regions[index % len(regions)]


def _region(name: str, known: Sequence[str]) -> str:
    if (region := resolve(name, [*known, OFF_GRID])) is None:
        raise LowtideError(f"fleet.regions: the carbon source has {not_among(name, known)}")
    return region


def members(settings: Settings, known_regions: Sequence[str]) -> list[Member]:
    """Regions and profiles are dealt in turn. With no regions named, the source's are shuffled."""
    fleet = settings.fleet
    order = seeds.generator(settings.run.seed, "regions").permutation(len(known_regions)).tolist()
    named = [_region(name, known_regions) for name in fleet.regions]
    regions = named or [known_regions[index] for index in order]
    return [
        Member(
            site=site,
            region=region_of(fleet, site.index, regions),
            profile=profile_of(fleet, site.index),
        )
        for site in sites(settings)
    ]
