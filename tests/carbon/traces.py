"""Small traces, made in memory."""

import numpy as np

from lowtide.carbon import Provenance, Trace
from lowtide.carbon.series import Series
from lowtide.units import HOUR_S
from lowtide_feed.replay import Replay
from lowtide_feed.service import FeedSettings

T0 = 1617235200.0  # 2021-04-01T00:00Z
MARGINAL = Provenance("replayed", "marginal", "direct")


def hour(count):
    return T0 + count * HOUR_S


def make_trace(step_s=HOUR_S, **regions):
    """Each region's values start at T0. None is a gap."""
    series = {
        region: Series.from_samples(T0 + step_s * np.arange(len(values)), np.array(values, dtype=float))
        for region, values in regions.items()
    }
    return Trace("made.csv", series, MARGINAL)


def contents(trace):
    return {region: series.rows().tolist() for region, series in trace.series.items()}


def feed_settings(trace, url, speed=1.0, start_s=T0, http="127.0.0.1:0"):
    return FeedSettings(supply=Replay(trace, speed, start_s), redis_url=url, http=http)
