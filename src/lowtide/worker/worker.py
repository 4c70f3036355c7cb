"""One client's side of a run: says what it holds, then does each job with a task's model and data."""

import json
from collections.abc import Callable, Iterator
from itertools import count, islice

from lowtide import allocator, seeds
from lowtide.errors import blame
from lowtide.fleet import Member
from lowtide.messages import Client, Hello, Job, Report, TaskShape
from lowtide.tensors import Array, digest
from lowtide.weights.model import Model
from lowtide.worker import weights
from lowtide.worker.auditing import take_audit
from lowtide.worker.base import BaseWorker
from lowtide.worker.batches import Batch, load_site
from lowtide.worker.outbox import Reader, nothing
from lowtide.worker.trainer import Rehearsal, Trainer, seed_everything
from lowtide.worker.updates import encode_update


def _while(may_go_on: Callable[[], bool], batches: Iterator[Batch], sizes: list[int]) -> Iterator[Batch]:
    """One batch at least. Each that is done adds its size to `sizes`."""
    for batch in batches:
        yield batch
        sizes.append(batch[1])
        if not may_go_on():
            return


class Worker(BaseWorker):
    def __init__(self, trainer: Trainer, member: Member) -> None:
        self._trainer, self._used, self.device = trainer, False, trainer.device
        site = member.site
        seed_everything(seeds.derive(site.seed, "data"), trainer.device)
        self._train, self._heldout = load_site(trainer.task, site)
        flops_per_sample, logits, self._metrics = self._rehearse()
        self._layout = trainer.layout
        client = Client(
            name=site.name,
            region=member.region,
            profile=member.profile,
            samples=len(self._train),
            heldout_samples=len(self._heldout),
            flops_per_sample=flops_per_sample,
            logits=logits,
        )
        metric = self._metrics[0]
        task = TaskShape(
            layout=self._layout,
            metric=metric.name,
            higher_is_better=metric.higher_is_better,
            labels_digest=digest(json.dumps(list(trainer.task.labels)).encode()),
        )
        self.hello = Hello(client=client, task=task)

    def model(self) -> Model:
        if self._used:
            self._trainer.reset()
            self._rehearse()
            self._used = False
        return Model.of(self._layout.packing, weights.read(self._trainer.module, self._layout))

    def _rehearse(self) -> Rehearsal:
        with blame("On its first batch, the task"):
            return self._trainer.rehearse(next(self._train.batches(2, self._trainer.device)))

    def _work(
        self, job: Job, snapshot: Reader, residual: Reader, may_go_on: Callable[[], bool]
    ) -> tuple[Report, bytes, Array]:
        trainer, layout = self._trainer, self._layout
        if job.kind == "snapshot":
            self._used = True  # Another client of this process may have used the module.
            return Report(), self.model().snapshot.tobytes(), nothing()
        self._used = True
        weights.load(trainer.module, layout, Model(layout.packing, snapshot()))
        if job.kind == "probe":
            return self._probe(job, may_go_on), b"", nothing()
        if job.kind == "audit":
            batches = self._train.batches(
                job.batch_size, trainer.device, self._sample(job, job.audit_samples)
            )
            return Report(), take_audit(trainer, batches).to_bytes(), nothing()
        if job.kind == "evaluate":
            return self._evaluate(job, may_go_on), b"", nothing()
        scores = trainer.score(self._heldout.batches(job.batch_size, trainer.device), self._metrics)
        scored = {"scores": scores, "scored_samples": len(self._heldout)}
        report = Report.model_validate(scored | self._trained(job, may_go_on))
        allocator.make_room_for(layout.packing.snapshot_bytes)
        # The snapshot is read again, now that the gradients and the optimiser's state have made room.
        update = encode_update(
            layout.packing, job.coding, snapshot, weights.read(trainer.module, layout), residual
        )
        return report, *update

    def _evaluate(self, job: Job, may_go_on: Callable[[], bool]) -> Report:
        """Shuffled, so that a score is fair if it has to stop, and always alike, so that two compare."""
        order, sizes = seeds.generator(0, "order").permutation(len(self._heldout)), list[int]()
        batches = self._heldout.batches(job.batch_size, self._trainer.device, order)
        scores = self._trainer.score(_while(may_go_on, batches, sizes), self._metrics)
        return Report(scores=scores, scored_samples=sum(sizes))

    def _trained(self, job: Job, may_go_on: Callable[[], bool]) -> dict[str, float]:
        sizes: list[int] = []
        trained, loss_rms = self._trainer.train(_while(may_go_on, self._allowance(job), sizes), job)
        return {"trained_samples": trained, "loss_rms": loss_rms, "steps_left": job.steps - len(sizes)}

    def _probe(self, job: Job, may_go_on: Callable[[], bool]) -> Report:
        trained = self._trained(job, may_go_on)
        sample = self._sample(job, job.probe_samples)
        gradient_rms = self._trainer.gradient_rms(self._train.batches(1, self._trainer.device, sample))
        return Report.model_validate(trained | {"gradient_rms": gradient_rms})

    def _sample(self, job: Job, size: int) -> Array:
        return seeds.generator(job.seed, "probe").permutation(len(self._train))[:size]

    def _allowance(self, job: Job) -> Iterator[Batch]:
        """`job.steps` batches, reshuffled for each pass over the data."""
        orders = (
            seeds.generator(job.seed, "order", epoch).permutation(len(self._train)) for epoch in count()
        )
        passes = (self._train.batches(job.batch_size, self._trainer.device, order) for order in orders)
        return islice((batch for batches in passes for batch in batches), job.steps)
