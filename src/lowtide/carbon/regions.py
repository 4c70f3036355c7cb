"""The many names of one grid. A US grid goes by its balancing authority's code in EIA-930, such as CISO."""

import re
import unicodedata
from collections.abc import Collection
from difflib import get_close_matches

# By EIA's regions, which are also the middle part of Electricity Maps' zone names.
_AUTHORITIES = {
    "CAL": "BANC CISO IID LDWP TIDC",
    "CAR": "CPLE CPLW DUK SC SCEG YAD",
    "CENT": "SPA SWPP",
    "FLA": "FMPP FPC FPL GVL HST JEA NSB SEC TAL TEC",
    "MIDA": "OVEC PJM",
    "MIDW": "AECI EEI GLHB LGEE MISO",
    "NE": "ISNE",
    "NW": "AVA AVRN BPAT CHPD DOPD GCPD GWA IPCO NEVP NWMT PACE PACW PGE PSCO PSEI SCL TPWR WACM WAUW WWA",
    "NY": "NYIS",
    "SE": "AEC SEPA SOCO",
    "SW": "AZPS DEAA EPE GRIF GRMA HGMA PNM SRP TEPC WALC",
    "TEN": "TVA",
    "TEX": "ERCO",
}
_ZONES = {code: f"US-{part}-{code}" for part, codes in _AUTHORITIES.items() for code in codes.split()}
_NICKNAMES = {
    "BPA": "BPAT",
    "CAISO": "CISO",
    "ERCOT": "ERCO",
    "ISONE": "ISNE",
    "LADWP": "LDWP",
    "NYISO": "NYIS",
    "SPP": "SWPP",
    "UK": "GB",
}
# Amazon's, Google's and Microsoft's regions, under WattTime's name for the part of a grid that feeds them.
_CLOUDS = {
    "AZPS": "westus3",
    "BPA": "us-west-2 us-gov-west-1 us-west1",
    "CAISO_NORTH": "us-west-1 westus",
    "ERCOT_NORTHCENTRAL": "us-south1",
    "ERCOT_SANANTONIO": "southcentralus",
    "GCPD": "westus2",
    "LDWP": "us-west2",
    "MISO_MASON_CITY": "us-central1 centralus",
    "NEVP": "us-west4",
    "PACE": "us-west3",
    "PJM_CHICAGO": "northcentralus",
    "PJM_DC": "us-east-1 us-gov-east-1 us-east4 eastus eastus2",
    "PJM_SOUTHWEST_OH": "us-east-2 us-east5",
    "SC": "us-east1",
    "SOCO": "eastus3",
    "WACM": "westcentralus",
}
_FEEDERS = {cloud: part for part, clouds in _CLOUDS.items() for cloud in clouds.split()}


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold()).rstrip(".")


_CODES = {
    _key(name): code
    for name, code in [
        *_NICKNAMES.items(),
        *((name, code) for code in _ZONES for name in (code, _ZONES[code])),
    ]
}


def authority(name: str) -> str | None:
    """The code of the grid that `name` is a spelling of, if it is a known one."""
    return _CODES.get(_key(name))


def canonical(name: str) -> str:
    return authority(name) or name


def _feeder(name: str) -> str | None:
    # Hyphens matter here: us-east-1 is in Virginia, and us-east1 in South Carolina.
    return _FEEDERS.get(re.sub(r"(?<=\d)-?[a-f]$", "", name.strip().lower().replace(" ", "")))


def _parent(name: str) -> str | None:
    """CAISO_NORTH is part of CISO."""
    return authority(name.partition("_")[0])


def resolve(name: str, known: Collection[str]) -> str | None:
    """The one of `known` that `name` is, or else the nearest that it is part of."""
    if name in known:
        return name
    same = [one for one in known if canonical(one).casefold() == canonical(name).casefold()]
    part = _feeder(name) or name
    wanted = [_key(canonical(part)), _parent(part) and _key(_parent(part) or "")]
    return next(iter(same + [one for key in wanted for one in known if _key(canonical(one)) == key]), None)


def not_among(name: str, known: Collection[str]) -> str:
    """Completes "The carbon source has", for a name that does not resolve."""
    names = {
        spelling.lower(): one for spelling in (*_NICKNAMES, *_FEEDERS) if (one := resolve(spelling, known))
    }
    names |= {one.lower(): one for one in known}
    grid = _parent(_feeder(name) or name)
    related = [one for one in sorted(known) if grid and _parent(one) == grid]
    related += [one for one in sorted(known) if name.lower() in one.lower()]
    near = [*dict.fromkeys(related + [names[text] for text in get_close_matches(name.lower(), names)])]
    listed = ", ".join(near[:4] or sorted(known)[:12]) + (", ..." if not near and len(known) > 12 else "")
    return f"no region {name!r:.100}. {'The nearest names are' if near else 'It has'}: {listed}."


def electricity_maps_zone(name: str) -> str:
    code = _parent(_feeder(name) or name) or name.upper()
    return _ZONES.get(code, code)


def watttime_region(name: str) -> str:
    region = canonical(_feeder(name) or name.upper())
    return {"BPAT": "BPA", "GB": "UK"}.get(region, region)


def in_file_name(stem: str) -> str | None:
    """The one known grid that a file's name speaks of."""
    found = {
        code
        for word in re.findall(r"[A-Za-z]+", stem)
        # In lower case, short codes such as "sec" and "spa" are words as well.
        if (code := authority(word)) and (word.isupper() or len(code) > 3 or code in ("PJM", "TVA"))
    }
    return found.pop() if len(found) == 1 else None
