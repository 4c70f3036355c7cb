"""The sections and keys of a run file, with their defaults and limits."""

import math
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from lowtide import units
from lowtide.carbon.grid import MAX_GCO2_PER_KWH
from lowtide.carbon.opening import FEED
from lowtide.energy import PROFILES, NamedProfile
from lowtide.errors import suggest
from lowtide.messages import Name

_SECRET_KEY = re.compile(r"(^|[_-])(token|secret|password|api[_-]?key)$", re.IGNORECASE)


def _time(value: object) -> float:
    return units.parse_time(value.isoformat() if isinstance(value, date) else str(value))


Duration = Annotated[float, BeforeValidator(lambda value: units.parse_duration(str(value))), Field(le=1e9)]
Time = Annotated[float, BeforeValidator(_time)]
Count = Annotated[int, Field(ge=1, le=1_000_000, strict=True)]
_lower = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
# Times what is usual, or None for no limit.
Multiple = Annotated[
    Annotated[float, Field(ge=1, le=1e9)] | None,
    BeforeValidator(lambda value: None if str(value).lower() == "off" else value),
]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, dict) and cls.model_config.get("extra") != "allow":
            for key in sorted(table.keys() - cls.model_fields.keys()):
                raise ValueError(
                    f"unknown key {key!r}. {_right_place(key) or suggest(key, cls.model_fields)}"
                )
        return table


class PluginSection(Section):
    """A section whose other keys are options for the task or method that it names."""

    model_config = ConfigDict(extra="allow")

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}


class TaskSection(PluginSection):
    entry: str = "images"


class RunSection(Section):
    rounds: Count = 100
    clients_per_round: Count = 10
    seed: int = Field(0, ge=0, lt=2**63, strict=True)
    start: Time | None = None
    interval: Duration = units.HOUR_S
    deadline: Duration | None = Field(None, gt=0)
    target: float | None = None
    patience: Count | None = None
    initial_model: str | None = None
    score_initial_model: bool = False
    min_clients: Count | None = None
    quorum: Count = 1
    straggler_timeout: Duration = 300.0
    job_timeout: Duration = Field(6 * units.HOUR_S, gt=0)
    reconnect_timeout: Duration = Field(60.0, gt=0)
    transfers: Count = 32

    @model_validator(mode="after")
    def _quorum_fits(self) -> "RunSection":
        if self.quorum > self.clients_per_round:
            raise ValueError(f"a quorum of {self.quorum} is more than clients_per_round")
        return self

    @property
    def planned_rounds(self) -> int:
        """The rounds that fit before the deadline. Budgets and schedules are spread over these."""
        fitting = math.ceil(self.deadline / self.interval) if self.deadline and self.interval else self.rounds
        return min(self.rounds, fitting)


class TrainingSection(Section):
    epochs: float = Field(1.0, gt=0, le=1000)
    batch_size: Count = 32
    learning_rate: float | None = Field(None, gt=0)
    schedule: Annotated[Literal["cosine", "linear", "constant"], _lower] = "cosine"
    proximal: float = Field(0.0, ge=0)


class Budget(Section):
    """Grams, or a share of what the run would emit with no budget, or neither."""

    grams: float | None = None
    share: float | None = None


def parse_budget(value: object) -> Budget:
    text = str(value).strip()
    if text.lower() == "none":
        return Budget()
    return Budget(share=units.parse_share(text)) if "%" in text else Budget(grams=units.parse_grams(text))


class CarbonSection(Section):
    source: str | None = None
    fixed: dict[Name, Annotated[float, Field(ge=0, le=MAX_GCO2_PER_KWH)]] = {}  # gCO2/kWh, by region
    budget: Annotated[Budget, BeforeValidator(parse_budget)] = Budget()

    @property
    def is_feed(self) -> bool:
        return self.source == FEED or "://" in (self.source or "")


class ScreeningSection(PluginSection):
    method: str = "auto"
    audit_samples: Count = 256
    probe_epochs: float = Field(2.0, ge=0, le=1000)
    probe_training_samples: Count = 8192
    probe_samples: Count = 128
    keep: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()


class SelectionSection(PluginSection):
    policy: str = "planner"


# Where one job nearly solves the task, `memory` overshoots at first, and takes this long to settle.
LEAST_ROUNDS_FOR_MEMORY = 20


class AggregationSection(PluginSection):
    method: str = "memory"
    clip: Multiple = 3.0
    weight_cap: Multiple = 4.0


class CompressionSection(Section):
    method: Annotated[Literal["auto", "fixed", "off"], _lower] = "auto"
    sparsity: float = Field(0.5, ge=0, lt=1)
    clusters: int = Field(32, ge=1, le=256, strict=True)
    downlink: bool = True

    @model_validator(mode="before")
    @classmethod
    def _fixed_by_its_keys(cls, table: Any) -> Any:
        chosen = isinstance(table, dict) and table.keys() & {"sparsity", "clusters"}
        return {"method": "fixed"} | table if chosen else table


class Corruption(Section):
    clients: int = Field(0, ge=0, strict=True)
    kind: Annotated[Literal["gaussian", "labels", "shift"], _lower] = "gaussian"
    level: float = Field(1.0, gt=0)

    @model_validator(mode="after")
    def _share(self) -> "Corruption":
        if self.kind != "gaussian" and self.level > 1:
            raise ValueError(f"the level of {self.kind!r} is a share, at most 1")
        return self


class Harvest(Section):
    """Energy that arrives by chance, a unit at a time. A round's interval is `slots` slots."""

    clients: Count | None = None
    probability: float = Field(ge=0, le=1)
    slots: Count = 30
    training_slots: Count = 5
    battery: Count = 12  # units

    @property
    def job_units(self) -> int:
        return self.training_slots + 1

    @property
    def capacity_jobs(self) -> float:
        return self.battery / self.job_units

    @model_validator(mode="after")
    def _holds_a_job(self) -> "Harvest":
        if self.battery < self.job_units:
            raise ValueError(f"a battery of {self.battery} units cannot hold the {self.job_units} of one job")
        return self


class Solar(Section):
    clients: Count | None = None
    jobs_per_day: float = Field(6.0, gt=0)  # under a clear sky
    capacity_jobs: float = Field(3.0, ge=1)
    cloud: float = Field(0.5, ge=0, le=1)  # the most of a day's sun that cloud can take
    utc_offset: float = Field(-8.0, ge=-12, le=14)


class FleetSection(Section):
    clients: int = Field(10, ge=1, le=100_000, strict=True)
    names: tuple[Name, ...] = ()
    alpha: float = Field(1.0, ge=1e-3, le=1e9)
    corrupt: Corruption = Corruption()
    regions: tuple[str, ...] = ()
    profiles: tuple[NamedProfile, ...] = Field((PROFILES["server"],), min_length=1)
    links_mbit_s: tuple[Annotated[float, Field(ge=1e-6, le=1e9)], ...] = ()
    dropout: float = Field(0.0, ge=0, lt=1)
    harvest: Harvest | None = None
    solar: Solar | None = None
    device: str = "cpu"

    @model_validator(mode="before")
    @classmethod
    def _counted_by_its_names(cls, table: Any) -> Any:
        names = table.get("names") if isinstance(table, dict) else None
        return {"clients": len(names)} | table if names and isinstance(names, list | tuple) else table

    @model_validator(mode="after")
    def _enough_clients(self) -> "FleetSection":
        if self.names and not len(self.names) == len(set(self.names)) == self.clients:
            raise ValueError(f"names must have a different name for each of the {self.clients} clients")
        if self.corrupt.clients > self.clients:
            raise ValueError(f"corrupt.clients is {self.corrupt.clients}, of only {self.clients} clients")
        if self.harvest and self.solar:
            raise ValueError("choose either harvest or solar")
        return self


class TrackingSection(Section):
    tensorboard: bool = False
    mlflow: str | None = None  # a tracking URI
    experiment: Name = "lowtide"


def _live(run: RunSection, fleet: FleetSection) -> RunSection:
    """On live intensities, rounds follow each other at once unless the run file says otherwise."""
    paced = "interval" in run.model_fields_set or fleet.harvest or fleet.solar
    return run if paced else run.model_copy(update={"interval": 0.0})


class Settings(Section):
    task: TaskSection
    run: RunSection = RunSection()
    training: TrainingSection = TrainingSection()
    carbon: CarbonSection = CarbonSection()
    fleet: FleetSection = FleetSection()
    screening: ScreeningSection = ScreeningSection()
    selection: SelectionSection = SelectionSection()
    aggregation: AggregationSection = Field(AggregationSection(), validate_default=True)
    compression: CompressionSection = CompressionSection()
    tracking: TrackingSection = TrackingSection()
    _base: Path = Path()
    _task: object = None

    @model_validator(mode="after")
    def _agree(self) -> "Settings":
        if (self.fleet.harvest or self.fleet.solar) and not self.run.interval:
            raise ValueError("the fleet's batteries charge between rounds, so run.interval cannot be 0")
        for name in sorted({*self.screening.keep} & {*self.screening.exclude}):
            raise ValueError(f"{name} is in both screening.keep and screening.exclude")
        return self

    @field_validator("aggregation")
    @classmethod
    def _plain_when_short(cls, section: AggregationSection, given: ValidationInfo) -> AggregationSection:
        run, carbon, fleet = map(given.data.get, ("run", "carbon", "fleet"))
        if not (run and carbon and fleet) or "method" in section.model_fields_set:
            return section
        # A feed may be live, and then any number of rounds could fit before the deadline.
        short = (_live(run, fleet) if carbon.is_feed else run).planned_rounds < LEAST_ROUNDS_FOR_MEMORY
        return section.model_copy(update={"method": "fedavg"}) if short else section

    def when_live(self) -> "Settings":
        return self.model_copy(update={"run": _live(self.run, self.fleet)})

    @property
    def base(self) -> Path:
        """The folder where relative paths start."""
        return self._base

    @property
    def given_task(self) -> object:
        """A task that Python code gave as an object, in place of `task.entry`."""
        return self._task

    def at(self, base: Path, task: object = None) -> "Settings":
        placed = self.model_copy()
        placed._base, placed._task = base.absolute(), task
        return placed

    def record(self) -> dict[str, Any]:
        """What makes a run what it is, to store and show. It holds no secret, and no address that might."""
        record = self.model_dump(mode="json", exclude={"tracking"})
        if "://" in (self.carbon.source or ""):
            record["carbon"]["source"] = "redis"
        for table in record.values():
            table.update(dict.fromkeys(filter(_SECRET_KEY.search, table), "(hidden)"))
        return record


def _right_place(key: str) -> str | None:
    homes = [
        f"[{name}]"
        for name, field in Settings.model_fields.items()
        if key in getattr(field.annotation, "model_fields", ())
    ]
    return f"It belongs in {' or '.join(homes)}." if homes else None
