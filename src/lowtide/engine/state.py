"""What the engine remembers between steps, and what it records of each round.

A step is one batch of jobs, planned together and committed together: fetching the first model, the
probing round, an audit, a training round or the final evaluation.
"""

from collections.abc import Sequence
from typing import Any, Literal, TypeGuard

from pydantic import BaseModel

from lowtide.ledger import Totals
from lowtide.messages import Report, TaskShape

Phase = Literal["join", "snapshot", "probe", "audit", "train", "evaluate", "done"]
Ending = Literal["rounds", "budget", "deadline", "target", "plateau"]

# A client that has been offline for this many rounds has left, and its last update is forgotten.
GONE_ROUNDS = 50


class Score(BaseModel):
    """Held-out metrics, pooled over the clients that measured them."""

    metrics: dict[str, float]
    clients: int
    samples: int


def is_number(value: float | None) -> TypeGuard[float]:
    """And far enough from infinity that sums of such values are too."""
    return value is not None and abs(value) < 1e100


def is_unusable(report: Report, metric: str) -> bool:
    """It scored some samples, but its value of the task's own `metric` is not a number."""
    return bool(report.scored_samples) and not is_number(report.scores.get(metric))


def pool(reports: Sequence[Report], metric: str) -> Score | None:
    """A client whose score is unusable is left out, and not counted."""
    scored = [r for r in reports if r.scored_samples and not is_unusable(r, metric)]
    metrics = {}
    for name in sorted({name for report in scored for name in report.scores}):
        usable = [report for report in scored if is_number(report.scores.get(name))]
        if samples := sum(report.scored_samples for report in usable):
            metrics[name] = sum(r.scores[name] * r.scored_samples for r in usable) / samples
    samples = sum(report.scored_samples for report in scored)
    return Score(metrics=metrics, clients=len(scored), samples=samples) if scored else None


class Memory(BaseModel):
    """A client's last update, as the aggregator was given it."""

    job: int
    factor: float  # below 1 if it was clipped
    samples: float
    round: int
    rate_scale: float
    share: float
    sparsity: float
    norm: float


class Stride(BaseModel):
    """How far an update went at the full learning rate, and on how many samples."""

    norm: float
    buffers: tuple[float, ...]
    work: float


class Best(BaseModel):
    """The model as it was after a round, and how the next clients scored it."""

    round: int
    gain: float
    score: Score


class Contest(BaseModel):
    """The task's metric for the first model and for the final one, on the very same held-out samples."""

    before: float
    after: float
    better: bool
    clients: int
    samples: int


class Broadcast(BaseModel):
    """A round's change to the model, as a client that missed it would get it: a delta, then buffers."""

    round: int
    before: str  # the digest of the model that it changes
    delta_bytes: int
    buffer_bytes: int


class Hold(BaseModel):
    """A span of grid time in which no round may start."""

    reason: str  # completes "Waiting for ..."
    from_s: float
    until_s: float


class LastAudit(BaseModel):
    """Its round, and the run's energy once it was paid for."""

    round: int
    energy_j: float


class Cost(BaseModel):
    """The energy of a client's latest jobs of one kind, without their transfers."""

    measured_j: float = 0.0
    modelled_j: float = 0.0


class Idle(BaseModel):
    """What dedicated machines have drawn between jobs."""

    energy_j: float = 0.0
    carbon_g: float = 0.0
    waiting_g: float = 0.0  # the part of that while the run waited for cleaner power or for batteries
    until_s: float = 0.0
    gco2_per_kwh: dict[str, float] = {}  # then
    busy_s: dict[str, float] = {}  # of the time since then


class Standing(BaseModel):
    """What the run has learned about one client."""

    excluded: bool = False
    reason: str = ""  # the screen's, for keeping or excluding it
    fit: float | None = None  # from its latest verdict
    probe_score: float | None = None
    utility: float | None = None
    score: float | None = None  # its latest
    last_round: int = 0
    committed_job: int = 0
    first_digest: str = ""
    held_digest: str = ""
    memory: Memory | None = None
    audited_round: int | None = None
    held_rounds: int = 0  # spent waiting for an audit
    overruled: bool = False  # the operator, and not the screen, decided
    away_rounds: int = 0  # in a row, up to the latest
    costs: dict[str, Cost] = {}  # by kind of job, if it has a meter

    @property
    def in_fleet(self) -> bool:
        return not self.excluded and self.away_rounds < GONE_ROUNDS


class RoundRecord(Totals):
    """A committed training round. The totals are those of the whole run so far."""

    round: int
    time: str
    gco2_per_kwh: dict[str, float | None]  # in each region that has a client; None if unknown
    clients: list[str]
    problems: dict[str, str]  # why a chosen client's update was not used
    clipped: list[str]
    accuracy: float | None
    score: Score | None  # of the model the round began with, measured by its clients


class State(BaseModel):
    phase: Phase = "join"
    task: TaskShape | None = None
    budget_g: float | None = None
    whole_g: float | None = None  # a budget of 100%
    usual_job_j: float | None = None  # the first clients' median, if they were enough to have one
    provenance: str = ""
    carbon_data: str = ""  # the provider or the file behind a feed
    live: bool = False
    round: int = 0  # training rounds committed
    trained_rounds: int = 0  # those that had a usable update
    updates: int = 0  # that are part of the model
    ended_by: Ending | None = None
    score: Score | None = None  # the final model's
    gain: float = 0.0
    flat_rounds: int = 0  # that could have shown a gain on the best model, since one last did
    recent_scores: list[Score] = []
    opening: bool = False  # whether the evaluation in hand is of the first model
    opening_scores: dict[str, float] = {}  # of the clients whose data has not changed since
    contest: Contest | None = None
    best: Best | None = None

    model_digest: str = ""
    broadcasts: list[Broadcast] = []  # the latest, for as far back as they come to less than a snapshot
    changed_buffers: list[str] = []
    turn_rounds: float = 1.0  # between one client's turns, if the first clients took them evenly
    first_digest: str = ""  # of the first model, for as long as an audit could send the run back to it
    asked_for_model: list[str] = []  # for the first one, so that another is tried if no answer comes
    promised_digest: str = ""  # that the latest of them must send, if several clients agree on it
    next_job: int = 1
    step_first_job: int | None = None  # set from when a step is planned until it commits
    training_g: float = 0.0
    baseline_g: float = 0.0  # of whole jobs in each round that sent any, with no regard to place or time
    idle: Idle = Idle()
    last_audit: LastAudit | None = None

    start_s: float = 0.0
    step_s: float = 0.0  # grid time when the latest step began
    free_s: float = 0.0  # and when its slowest job ends, by the model
    hold: Hold | None = None
    gco2_per_kwh: dict[str, float | None] = {}  # when the latest step began

    standings: dict[str, Standing] = {}
    kept: dict[str, bool] = {}  # what the operator has decided since the start
    strides: dict[str, Stride] = {}  # of the latest clients, in order
    screen: dict[str, Any] = {}
    selector: dict[str, Any] = {}
    aggregator: dict[str, Any] = {}
    conditions: dict[str, Any] = {}  # a made-up fleet's batteries
