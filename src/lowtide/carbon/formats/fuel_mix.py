"""Intensity from EIA-930's generation by fuel. It is of what a grid generates, with no imports."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from lowtide.carbon.formats.headings import GRAMS_PER_POUND
from lowtide.carbon.formats.table import Table, quoted
from lowtide.carbon.grid import Floats

# Pounds of CO2 for each kWh in 2022, from EIA's FAQ 74: https://www.eia.gov/tools/faqs/faq.php?id=74
# A heading's fuel is the first that it matches. Other and unknown fuels count as the mean of all sources.
_POUNDS_PER_KWH = {
    "coal": 2.30,
    "gas": 0.97,
    "petroleum|oil": 2.38,
    "nuclear": 0.0,
    "hydro": 0.0,
    "solar": 0.0,
    "wind": 0.0,
    "geothermal": 0.0,
    "storage|battery": None,  # It gives back what was generated earlier, so it is left out.
    "other": 0.86,
    "unknown": 0.86,
}
_HEADING = re.compile(r"netgenerationmwh?from(.+)|(?!net|total)(.+)generationmwh?")
_MOST_UNREPORTED = 0.05
_LEAST_OF_NET = 0.5


def fuel_places(table: Table) -> dict[int, float]:
    """Each fuel's column, and its gCO2/kWh. EIA's adjusted figures are taken where it gives them."""
    places: dict[str, dict[bool, list[int]]] = {}
    for place, name in enumerate(table.keywords):
        if (match := _HEADING.fullmatch(name)) and not name.endswith("imputed"):
            fuel = next((fuel for fuel in _POUNDS_PER_KWH if re.search(fuel, match[1] or match[2])), None)
            if fuel is None:
                raise table.error(
                    f"{quoted(table.cells[place], 60)} is not a known fuel. Remove that column."
                )
            places.setdefault(fuel, {}).setdefault(name.endswith("adjusted"), []).append(place)
    if places and (len(places) < 2 or not any(_POUNDS_PER_KWH[fuel] for fuel in places)):
        raise table.error("it has only some of the fuels. Export the generation from every energy source.")
    return {
        place: pounds * GRAMS_PER_POUND
        for fuel, columns in places.items()
        if (pounds := _POUNDS_PER_KWH[fuel]) is not None
        for place in columns[max(columns)]
    }


def _unreported(times_s: Floats, megawatts: Floats) -> Floats:
    """What a fuel would have made in its blank hours, by the hours around them."""
    if not 0 < (blank := np.isnan(megawatts)).mean() < 1:
        return np.zeros(len(megawatts))
    order = times_s[~blank].argsort()
    return np.where(blank, np.interp(times_s, times_s[~blank][order], megawatts[~blank][order]), 0.0)


def intensities(
    times_s: Floats, megawatts: Sequence[Floats], factors: Mapping[int, float], net: Floats
) -> Floats:
    """For one region's hours, whose `net` generation may be NaN. A plant that draws power generates none."""
    mix = np.maximum(megawatts, 0.0)
    total, lacking = np.nansum(mix, axis=0), sum(_unreported(times_s, fuel) for fuel in mix)
    whole = np.minimum(lacking, np.where(np.isnan(net), np.inf, net - total)) <= _MOST_UNREPORTED * total
    known = (total > 0) & whole & ~(total < _LEAST_OF_NET * net)
    grams = np.nansum(mix * np.array([*factors.values()])[:, None], axis=0)
    return np.where(known, grams / np.where(known, total, 1), np.nan)
