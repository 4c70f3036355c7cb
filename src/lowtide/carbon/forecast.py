"""Tomorrow's intensity: a provider's forecast, or the usual day plus today's fading departure from it."""

import numpy as np

from lowtide.carbon.grid import Floats, Grid
from lowtide.carbon.series import Series
from lowtide.units import HOUR_S

HOURS = 24
_DAY_WEIGHT = 0.75  # of each day, against the one after it
_PERSISTENCE = 0.9  # of a departure, from one hour to the next


def forecast(grid: Grid, region: str) -> Floats:
    """gCO2/kWh for 24 hours, starting with the present one. With no history it is flat."""
    expected = _from_the_past_week(grid, region)
    if region in grid.forecasts and not grid.reading(region).fixed:
        given = Series.from_rows(grid.forecasts[region])
        for hour in range(1, HOURS):
            value = given.at(grid.time_s + hour * HOUR_S)
            expected[hour] = expected[hour] if value is None else value
    return expected


def _from_the_past_week(grid: Grid, region: str) -> Floats:
    reading = grid.reading(region)
    if reading.fixed or region not in grid.weeks or reading.week_mean is None:
        return np.full(HOURS, reading.gco2_per_kwh)
    starts_s, values = grid.weeks[region]
    hours_ago = (grid.time_s - starts_s) // HOUR_S
    hour, weights = (-hours_ago % HOURS).astype(int), _DAY_WEIGHT ** (hours_ago / HOURS)
    seen = np.bincount(hour, weights, HOURS)
    totals = np.bincount(hour, weights * values, HOURS)
    usual = np.divide(totals, seen, out=np.full(HOURS, reading.week_mean), where=seen > 0)
    departure = reading.gco2_per_kwh - usual[0] if reading.known else 0.0
    expected = np.maximum(usual + departure * _PERSISTENCE ** np.arange(HOURS), 0.0)
    expected[0] = reading.gco2_per_kwh
    return np.asarray(expected)
