"""What the coordinator and a client tell each other. `protos/` mirrors these, field for field."""

import math
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from lowtide.energy import TRAINING_PASSES, Profile
from lowtide.layout import Layout

JobKind = Literal["snapshot", "probe", "audit", "train", "evaluate"]
_NEARLY_FULL = 0.9


def _printable(text: str) -> str:
    if not text.isprintable():
        raise ValueError("must hold printable characters only")
    return text


Name = Annotated[str, Field(min_length=1, max_length=100), AfterValidator(_printable)]


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Client(Message):
    """What a client declares about itself, from which its jobs are priced."""

    name: Name
    region: Name
    profile: Profile
    samples: int = Field(gt=0, le=10**12)
    heldout_samples: int = Field(ge=0, le=10**12)
    flops_per_sample: float = Field(gt=0, le=1e18)  # of one forward pass
    logits: int = Field(0, ge=0, le=10**12)  # a classifier's outputs, which bound the size of an audit
    overhead_flops: float = Field(0.0, ge=0, le=1e18)  # the work that a job takes however short it is
    meter: Annotated[str, Field(max_length=100), AfterValidator(_printable)] = ""  # empty if it has none
    sleep_s: float = Field(0.0, ge=0, le=1e9)  # how long its agent may hang up for between jobs
    opaque: bool = False  # Its step is a whole pass, and it cannot be probed or audited.

    def batches(self, batch_size: int) -> int:
        """The steps in one pass over the training data. Their batches differ in size by one at most."""
        return 1 if self.opaque else math.ceil(self.samples / batch_size)

    def most_trained(self, job: "Job") -> int:
        """The most samples that a job's allowance of steps can hold."""
        batches = self.batches(job.batch_size)
        passes, steps = divmod(job.steps, batches)
        return passes * self.samples + steps * math.ceil(self.samples / batches)

    def most_flops(self, job: "Job") -> float:
        scored = self.heldout_samples if job.kind in ("train", "evaluate") else job.audit_samples
        return self.flops(trained=self.most_trained(job) + job.probe_samples, scored=scored)

    def done_flops(self, job: "Job", report: "Report") -> float:
        return self.flops(
            trained=report.trained_samples + job.probe_samples,
            scored=report.scored_samples + job.audit_samples,
        )

    def flops(self, *, trained: int, scored: int) -> float:
        return self.overhead_flops + self.flops_per_sample * (TRAINING_PASSES * trained + scored)


class Battery(Message):
    """What a device may spend, now and when it is full. Its reserve is in neither."""

    charge_j: float = Field(ge=0, le=1e18)
    capacity_j: float = Field(gt=0, le=1e18)

    @property
    def level(self) -> float:
        return min(1.0, self.charge_j / self.capacity_j)

    def covers(self, energy_j: float) -> bool:
        """A battery may never quite fill, so a nearly full one may begin any job, and stop early."""
        return min(energy_j, _NEARLY_FULL * self.capacity_j) <= self.charge_j * (1 + 1e-9)


class TaskShape(Message):
    """What all of a run's clients must agree on."""

    layout: Layout
    metric: Name
    higher_is_better: bool
    labels_digest: str = Field("", max_length=64)


class Hello(Message):
    client: Client
    task: TaskShape
    held_digest: str = Field("", max_length=64)  # of the model that it already has
    first_digest: str = Field("", max_length=64)  # and of the one that its task builds


class Coding(Message):
    """How a delta is to be compressed."""

    sparsity: float = 0.0
    clusters: int = 0  # 0 sends it exactly
    tolerance: float = 0.0  # a quarter of the clusters will do, if they lose at most this share
    grouped: bool = False  # as small tensors, which are spared, and large ones; or else tensor by tensor


class Job(Message):
    """One piece of work for one client. Sending it again, even after a restart, sends the same job."""

    id: int
    kind: JobKind
    round: int
    client: str
    seed: int
    model_digest: str = ""  # of the snapshot to start from; empty when the job is to supply one
    held_digest: str = ""  # of the model that the client is believed to have
    download_bytes: int = 0  # that it takes to get from that one to this
    most_upload_bytes: int = 0
    steps: int = 0  # the allowance: the client trains no further
    allowance_j: float = 0.0  # nor beyond this, for all but its transfers, if it has a meter; 0 for no limit
    batch_size: int = 1
    learning_rate: float = 0.0  # 0 leaves the task's own
    rate_scale: float = 1.0  # the schedule's factor on the learning rate
    proximal: float = 0.0  # FedProx's μ
    probe_samples: int = 0
    audit_samples: int = 0
    coding: Coding = Coding()
    committed_job: int = 0  # this client's last job to be part of a committed round


class Report(Message):
    """The numbers that come back with a job's payload. They are claims, which the engine checks."""

    failed: bool = False
    declined: bool = False  # for lack of bytes, disk or charge
    downloaded_bytes: int = 0
    energy_j: float = 0.0
    energy_kind: Literal["modelled", "measured"] = "modelled"
    trained_samples: int = 0
    steps_left: int = 0  # when it stopped, at its allowance of joules or its battery's reserve
    loss_rms: float = 0.0  # over the trained samples
    gradient_rms: float = 0.0  # of per-sample gradient norms, in a probe
    scored_samples: int = 0
    scores: dict[Name, float] = Field(default={}, max_length=100)  # means over held-out samples
