"""What each kind of job asks of a client, and what it will cost in seconds, joules and grams."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial

from lowtide import seeds
from lowtide.audit import largest_audit
from lowtide.carbon.grid import Grid
from lowtide.compression import Codings
from lowtide.engine import downlink
from lowtide.engine.schedule import rate_scale
from lowtide.engine.state import Standing, State
from lowtide.layout import Layout
from lowtide.ledger import MARGIN, Entry, grams
from lowtide.messages import Client, Coding, Job, JobKind
from lowtide.settings import Settings
from lowtide.weights.changes import largest_changes

# A client's data and device are its own claims. So no job's steps may take more than this many usual jobs'
# energy, and a client is not believed if even one step, with its scoring and transfers, takes far more.
LONGEST_JOB = 100
DEAREST_STEP = 1000
# Nothing is kept back, or waited for, to pay for an evaluation dearer than this many.
DEAREST_EVALUATION = 10
# How far what has been measured may move a client's prices from its profile's.
MOST_CORRECTION = 100


@dataclass(frozen=True, kw_only=True)
class Quote:
    """A job that uses its whole allowance, and the largest transfers that a usual wait could lead to."""

    job: Job
    duration_s: float
    energy_j: float

    def cost_g(self, gco2_per_kwh: float) -> float:
        return grams(MARGIN * self.energy_j, gco2_per_kwh)


def reservation_j(client: Client, flops: float, transferred_bytes: int) -> float:
    return MARGIN * client.profile.energy_j(flops, transferred_bytes)


def with_allowance(entry: Entry, client: Client) -> Entry:
    """Its job is to stop before it has used up its reservation."""
    transfer_j = client.profile.energy_j(0, _moved_bytes(entry.job, entry.job.download_bytes))
    job = entry.job.model_copy(update={"allowance_j": entry.reserved_j - transfer_j})
    return entry.model_copy(update={"job": job})


def _moved_bytes(job: Job, download_bytes: int) -> int:
    return (0 if job.kind == "snapshot" else download_bytes) + job.most_upload_bytes


class Pricing:
    def __init__(self, settings: Settings, layout: Layout, state: State, *, whole_updates: bool) -> None:
        turn_rounds = state.turn_rounds
        self._settings, self._standings = settings, state.standings
        self._usual_job_j = state.usual_job_j or math.inf
        self._layout = layout
        self._quotes: dict[str, dict[tuple[JobKind, int | None], Quote]] = defaultdict(dict)
        self.codings = Codings(settings.compression, layout.packing, whole_updates=whole_updates)
        self._usual_up = self.codings.up(turn_rounds)
        self._largest = cache(partial(largest_changes, layout.packing))
        self._snapshot_bytes = layout.packing.snapshot_bytes
        self._broadcast_bytes = (
            self._largest(self.codings.down) if self.codings.down else self._snapshot_bytes
        )
        self._usual_bytes = min(self._snapshot_bytes, math.ceil(turn_rounds * self._broadcast_bytes))

    def forget(self, name: str) -> None:
        """Call when a client declares other data or another device, or has been measured again."""
        self._quotes.pop(name, None)

    def flops(self, client: Client, job: Job) -> float:
        """The most that a job could take, as its profile would have to count them to match its meter."""
        return client.most_flops(job) * self._correction(client, job.kind)

    def _correction(self, client: Client, kind: JobKind) -> float:
        costs = self._standings[client.name].costs
        likest = (kind, "audit" if kind == "evaluate" else "train", "train", "probe")
        if not (cost := next((costs[like] for like in likest if like in costs), None)):
            return 1.0
        return min(max(cost.measured_j / cost.modelled_j, 1 / MOST_CORRECTION), MOST_CORRECTION)

    def _load(self, client: Client, job: Job, download_bytes: int) -> tuple[float, int]:
        return self.flops(client, job), _moved_bytes(job, download_bytes)

    def quote(self, client: Client, kind: JobKind, steps: int | None = None) -> Quote:
        """For a whole job, or for one cut down to `steps`."""
        if quote := self._quotes[client.name].get((kind, steps)):
            return quote
        job = self._draft(client, kind, steps)
        load = self._load(client, job, self._usual_bytes)
        quote = Quote(
            job=job,
            duration_s=self._duration_s(client, load),
            energy_j=client.profile.energy_j(*load),
        )
        if (steps or 0) <= 1:  # These are asked for again in every round.
            self._quotes[client.name][kind, steps] = quote
        return quote

    def is_credible(self, client: Client) -> bool:
        return self.quote(client, "train", 1).energy_j <= DEAREST_STEP * self._usual_job_j

    def is_owed_evaluation(self, client: Client) -> bool:
        cheap = self.quote(client, "evaluate").energy_j <= DEAREST_EVALUATION * self._usual_job_j
        return cheap and client.heldout_samples > 0

    def is_outsized(self, client: Client) -> bool:
        """Whether its jobs are cut short of the run's epochs."""
        return self.quote(client, "train").job.steps < self._epoch_steps(
            client, self._settings.training.epochs
        )

    def transfer_bytes(self, client: Client, state: State) -> int:
        """The most that a training job would move in the next round."""
        coding = self._coding(state.standings[client.name], state)
        return self.download_bytes(client, state) + self._largest(coding)

    def _coding(self, standing: Standing, state: State) -> Coding:
        falling = self._settings.training.schedule != "constant"
        round_ = state.round + 1
        return self.codings.up(round_ - standing.last_round, self._rate_scale(round_) if falling else None)

    def _rate_scale(self, round_: int) -> float:
        return rate_scale(self._settings.training.schedule, round_, self._settings.run.planned_rounds)

    def entry(self, client: Client, quote: Quote, grid: Grid, state: State, download_bytes: int) -> Entry:
        """The next job for `client`, ready to be reserved, with the upload that its real wait leads to."""
        kind, reading, settings = quote.job.kind, grid.reading(client.region), self._settings
        round_ = state.round + 1 if kind == "train" else state.round
        standing = state.standings[client.name]
        particulars = {
            "id": state.next_job,
            "round": round_,
            "seed": seeds.derive(settings.run.seed, kind, round_, client.name),
            "model_digest": state.model_digest,
            "held_digest": standing.held_digest,
            "download_bytes": download_bytes,
            "rate_scale": self._rate_scale(round_),
            "committed_job": standing.committed_job,
        }
        if kind == "train":
            coding = self._coding(standing, state)
            particulars |= {"coding": coding, "most_upload_bytes": self._largest(coding)}
        job = quote.job.model_copy(update=particulars)
        load = self._load(client, job, download_bytes)
        reserved_j = reservation_j(client, *load)
        # Uncompressed, the first model would be sent too, but no model would be sent to a client twice.
        dense = bool(download_bytes or (state.model_digest and not state.round))
        return Entry(
            job=job,
            region=client.region,
            time_s=grid.time_s,
            duration_s=self._duration_s(client, load),
            gco2_per_kwh=reading.gco2_per_kwh,
            intensity_kind=grid.kind(client.region),
            planned_j=quote.energy_j,
            reserved_j=reserved_j,
            snapshot_j=client.profile.energy_j(0, self._snapshot_bytes),
            energy_j=reserved_j,
            bytes_down=download_bytes,
            dense_bytes_down=self._layout.dense_bytes if dense else 0,
        )

    def evaluation_j(self, client: Client, behind_bytes: int) -> float:
        """What its final evaluation would reserve, after one more round."""
        download_bytes = min(behind_bytes + self._broadcast_bytes, self._snapshot_bytes)
        return reservation_j(client, *self._load(client, self.quote(client, "evaluate").job, download_bytes))

    def download_bytes(self, client: Client, state: State) -> int:
        """What it needs to hold the run's model."""
        if not state.model_digest:
            return 0
        held = state.standings[client.name].held_digest
        missed = downlink.missed(state.broadcasts, held, state.model_digest)
        return self._snapshot_bytes if missed is None else downlink.catch_up_bytes(missed)

    def _duration_s(self, client: Client, load: tuple[float, int]) -> float:
        return min(client.profile.duration_s(*load), self._settings.run.job_timeout)

    def _epoch_steps(self, client: Client, epochs: float) -> int:
        return math.ceil(round(epochs * client.batches(self._settings.training.batch_size), 9))

    def _most_steps(self, client: Client) -> float:
        flops = client.flops(trained=min(self._settings.training.batch_size, client.samples), scored=0)
        flops = (flops - client.overhead_flops) * self._correction(client, "train")
        return max(1.0, LONGEST_JOB * self._usual_job_j / max(client.profile.energy_j(flops, 0), 1e-300))

    def _draft(self, client: Client, kind: JobKind, most_steps: int | None) -> Job:
        training, screening = self._settings.training, self._settings.screening
        epochs = {"train": training.epochs, "probe": screening.probe_epochs}.get(kind, 0)
        steps = int(min(self._epoch_steps(client, epochs), self._most_steps(client)))
        if kind == "probe":
            most_steps = screening.probe_training_samples // min(training.batch_size, client.samples)
        uploads = {
            "snapshot": self._snapshot_bytes,
            "audit": largest_audit(client.logits),
            "train": self._largest(self._usual_up),
        }
        return Job(
            id=0,
            kind=kind,
            round=0,
            client=client.name,
            seed=0,
            steps=steps if most_steps is None else min(steps, most_steps),
            batch_size=training.batch_size,
            learning_rate=training.learning_rate or 0.0,
            proximal=training.proximal,
            probe_samples=min(client.samples, screening.probe_samples) if kind == "probe" else 0,
            audit_samples=min(client.samples, screening.audit_samples) if kind == "audit" else 0,
            coding=self._usual_up,
            most_upload_bytes=uploads.get(kind, 0),
        )
