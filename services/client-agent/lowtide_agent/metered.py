"""A worker whose energy is measured: it declares what a trial took, and stops at each job's allowance."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lowtide.compression import Codings
from lowtide.errors import LowtideError
from lowtide.messages import Client, Job
from lowtide.settings import CompressionSection
from lowtide.weights.model import Model
from lowtide.worker.feedback import place_of
from lowtide.worker.outbox import Answer, Reader, nothing
from lowtide.worker.updates import encode_deltas
from lowtide_agent.meters import Meter
from lowtide_agent.meters.measuring import Measurement
from lowtide_agent.meters.sensor import Unusable
from lowtide_agent.works import Works

TRIAL_S = 0.3
TRIALS = 3


def trial(worker: Works, model: Model, steps: int, batch_size: int) -> tuple[float, float]:
    """The seconds and FLOPs of a job that goes nowhere."""
    client = worker.hello.client
    job = Job(
        id=0,
        kind="probe",
        round=0,
        client=client.name,
        seed=0,
        steps=steps,
        batch_size=batch_size,
        probe_samples=1,
    )
    began_s = time.perf_counter()
    answer = worker.run(job, lambda: model.snapshot, nothing, 0, lambda: True)
    if answer.report.failed:
        raise LowtideError(answer.error)
    return time.perf_counter() - began_s, client.done_flops(job, answer.report)


def _speed(worker: Works, model: Model, batch_size: int) -> float:
    """FLOPs a second in the best of a few trials that are long enough, since a stall can only slow one."""
    speeds, steps, long_enough = [], 1, 0
    # An opaque client's shortest trial is a whole pass over its data.
    while long_enough < (1 if worker.hello.client.opaque else TRIALS):
        time_s, flops = trial(worker, model, steps, batch_size)
        speeds.append(flops / time_s)
        long_enough += time_s >= TRIAL_S
        steps *= 1 if time_s >= TRIAL_S else 4
    return max(speeds)


def _coding_s(model: Model) -> float:
    """The time to code an update at the defaults, which a job takes however short it is."""
    packing, rng, began_s = model.packing, np.random.default_rng(0), time.perf_counter()
    deltas = ((name, np.asarray(rng.random(model[name].shape, np.float32) - 0.5)) for name in packing.spans)
    encode_deltas(
        packing, Codings(CompressionSection(), packing).up(0), place_of(model), deltas, b"", nothing()
    )
    return time.perf_counter() - began_s


def _calibrated(worker: Works, meter: Meter, batch_size: int) -> Client:
    """A class of device says little about one model on one machine, and a budget is fixed before any job."""
    client, model = worker.hello.client, worker.model()
    with Measurement(meter.sensors, client.profile.watts) as measurement:
        flops_per_s = _speed(worker, model, batch_size)
    if measurement.fault or not measurement.energy_j > 0:
        cause = measurement.fault or "it showed no power while the device worked"
        raise Unusable(f"The {meter.name} meter cannot be used: {cause}. Check its driver and wiring.")
    rates = {"watts": measurement.watts, "gflops": max(flops_per_s / 1e9, 1e-6)}
    overhead_flops = min(_coding_s(model) for _ in range(2)) * flops_per_s
    profile = client.profile.model_copy(update=rates)
    return client.model_copy(
        update={"profile": profile, "overhead_flops": overhead_flops, "meter": meter.name}
    )


class Metered:
    """Raises Unusable if the meter does not see the trial."""

    def __init__(self, worker: Works, meter: Meter, batch_size: int, problem: Callable[[str], None]) -> None:
        self._worker, self._meter, self._problem = worker, meter, problem
        self.hello = worker.hello = worker.hello.model_copy(
            update={"client": _calibrated(worker, meter, batch_size)}
        )
        self._profile = self.hello.client.profile
        # What a job takes after its last step, mostly to code its update.
        self._tail_j = self._profile.energy_j(self.hello.client.overhead_flops, 0)

    def model(self) -> Model:
        return self._worker.model()

    def run(
        self,
        job: Job,
        snapshot: Reader,
        residual: Reader,
        downloaded_bytes: int,
        may_go_on: Callable[[], bool],
    ) -> Answer:
        pue, after_steps_j, tail_j = self._profile.pue, [], self._tail_j * (job.kind == "train")

        def within_allowance() -> bool:
            after_steps_j.append(used_j := pue * measurement.so_far_j())
            step_j = (used_j - after_steps_j[0]) / (len(after_steps_j) - 1) if after_steps_j[1:2] else 0.0
            return may_go_on() and not 0 < job.allowance_j < used_j + step_j + tail_j

        with Measurement(self._meter.sensors, self._profile.watts) as measurement:
            answer = self._worker.run(job, snapshot, residual, downloaded_bytes, within_allowance)
        if measurement.fault:
            self._problem(
                f"The {self._meter.name} meter failed ({measurement.fault}), so this job is modelled."
            )
        # A job can also be over before a counter has moved.
        if measurement.fault or not measurement.energy_j > 0:
            return answer
        work_j, report = pue * measurement.energy_j, answer.report
        if job.kind == "train" and after_steps_j:
            self._tail_j = max(0.0, work_j - after_steps_j[-1])
        energy_j = work_j + self._profile.energy_j(0, report.downloaded_bytes + len(answer.payload))
        return replace(
            answer, report=report.model_copy(update={"energy_j": energy_j, "energy_kind": "measured"})
        )
