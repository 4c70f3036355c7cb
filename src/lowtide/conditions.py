"""What befalls a made-up fleet: batteries that fill and drain, and jobs that never report.

Charge is counted in training jobs, so that every device's battery suits its own work. The state is a
plain dictionary that the run saves, and all chance comes from the seed, so `up` and `simulate` agree.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from lowtide import seeds
from lowtide.carbon.grid import OFF_GRID, Grid
from lowtide.engine import Engine, Room, Wait
from lowtide.fleet import Member
from lowtide.ledger import Entry
from lowtide.messages import Battery, Job
from lowtide.settings import Harvest, Settings, Solar
from lowtide.tensors import Array
from lowtide.units import HOUR_S

_DAY_H = 24


def _sunlight(hours: float) -> float:
    """The sun's energy from the epoch's midnight to local time `hours`, in days. It shines from 6 to 18."""
    days, hour = divmod(hours, _DAY_H)
    return days + (1 - math.cos(math.pi * min(max(hour - 6, 0), 12) / 12)) / 2


def solar_jobs(solar: Solar, from_s: float, to_s: float, seed: int, count: int) -> Array:
    """What each of `count` panels gathers. Each has its own cloud on each day."""
    first_h, last_h = (time_s / HOUR_S + solar.utc_offset for time_s in (from_s, to_s))
    gathered = np.zeros(count)
    for day in range(int(first_h // _DAY_H), int(last_h // _DAY_H) + 1):
        clear = _sunlight(min(last_h, (day + 1) * _DAY_H)) - _sunlight(max(first_h, day * _DAY_H))
        sky = 1 - solar.cloud * seeds.generator(seed, "cloud", day).random(count)
        gathered += solar.jobs_per_day * clear * sky
    return gathered


def harvested_jobs(harvest: Harvest, from_slot: int, to_slot: int, seed: int, count: int) -> Array:
    """A unit arrives in each slot by chance. A job takes one for each training slot, and one to transmit."""
    rng = seeds.generator(seed, "harvest", to_slot)
    return rng.binomial(max(to_slot - from_slot, 0), harvest.probability, count) / harvest.job_units


class Conditions:
    def __init__(self, settings: Settings, members: Sequence[Member], state: dict[str, Any]) -> None:
        self._settings = settings
        self._supply = settings.fleet.harvest or settings.fleet.solar
        self._names = [member.site.name for member in members if member.region == OFF_GRID]
        self._dropout = settings.fleet.dropout if members else 0.0
        self._state = state

    def plan(
        self,
        engine: Engine,
        grid: Grid,
        online: Collection[str],
        room: Room | None = None,
        real: Mapping[str, Battery] | None = None,
    ) -> list[Entry] | Wait:
        """The engine's next step, on batteries that have charged until now and that its jobs then drain."""
        batteries = real or self.batteries(grid.time_s, engine.state.start_s, engine.job_j)
        planned = engine.plan(grid, online, batteries, room)
        for entry in () if isinstance(planned, Wait) else planned:
            self.drain(entry, engine.job_j)
        return planned

    def batteries(self, time_s: float, start_s: float, job_j: Callable[[str], float]) -> dict[str, Battery]:
        """Charge every battery up to `time_s`."""
        if self._supply is None or not self._names:
            return {}
        capacity = self._supply.capacity_jobs
        held = self._state.setdefault("jobs", dict.fromkeys(self._names, capacity / 2))
        gained = self._gained(self._supply, self._state.get("time_s", start_s), time_s, start_s)
        self._state["time_s"] = time_s
        for name, jobs in zip(self._names, gained.tolist(), strict=True):
            held[name] = min(capacity, held[name] + jobs)
        return {
            name: Battery(charge_j=held[name] * job_j(name), capacity_j=capacity * job_j(name))
            for name in held
        }

    def drain(self, entry: Entry, job_j: Callable[[str], float]) -> None:
        held, name = self._state.get("jobs", {}), entry.job.client
        if name in held:
            held[name] = max(0.0, held[name] - entry.planned_j / job_j(name))

    def drops(self, job: Job) -> bool:
        chance = self._dropout
        return job.kind == "train" and chance > 0 and seeds.generator(job.seed, "dropout").random() < chance

    def _gained(self, supply: Harvest | Solar, from_s: float, to_s: float, start_s: float) -> Array:
        run, count = self._settings.run, len(self._names)
        if isinstance(supply, Solar):
            return solar_jobs(supply, from_s, max(from_s, to_s), run.seed, count)
        slots = (int((time_s - start_s) * supply.slots // run.interval) for time_s in (from_s, to_s))
        return harvested_jobs(supply, next(slots), next(slots), run.seed, count)
