"""Checks on what a client sends back, made before it can touch the model."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from lowtide.audit import Audit
from lowtide.codec import CodecError
from lowtide.dtypes import dtype_named, largest
from lowtide.errors import LowtideError
from lowtide.layout import Layout
from lowtide.ledger import Entry
from lowtide.messages import Client, Job, Report
from lowtide.tensors import Array, digest_of, is_floating, widened
from lowtide.weights.changes import Changes
from lowtide.weights.delta import Delta, dot
from lowtide.weights.model import Model
from lowtide.weights.packing import Packing

# How far a meter may be believed to differ from the device's own profile.
MOST_BELOW_MODEL = 100
MOST_OVERRUN = 4


class Refused(LowtideError):
    """A client, its answer to a job, or an operator's change cannot be part of the run."""


class Norms(NamedTuple):
    delta: float
    buffers: tuple[float, ...]


def believed_j(report: Report, entry: Entry, client: Client, payload_bytes: int, whole_job_j: float) -> float:
    """A claim of energy, held between the least and the most that its job could have taken."""
    measured = report.energy_kind == "measured"
    under, over = (MOST_BELOW_MODEL, MOST_OVERRUN) if measured else (1, 1)
    # A profile is made for training, and can be far out for the smaller jobs.
    expected_j = max(entry.reserved_j, whole_job_j * (measured and entry.job.kind != "train"))
    most_j = over * (expected_j + entry.snapshot_j * (report.downloaded_bytes > entry.job.download_bytes))
    flops = client.flops(trained=max(report.trained_samples, 0), scored=max(report.scored_samples, 0))
    least_j = client.profile.energy_j(flops, entry.job.download_bytes + payload_bytes) / under
    return min(max(report.energy_j, least_j), most_j)


def check_report(report: Report, job: Job, client: Client) -> None:
    most = client.most_trained(job)
    if job.kind == "train" and not 0 < report.trained_samples <= most:
        raise Refused(f"its sample count, {report.trained_samples}, is not from 1 to {most}")
    if not 0 <= report.steps_left < max(job.steps, 1):
        raise Refused(f"it left {report.steps_left} of its {job.steps} steps")
    if not 0 <= report.scored_samples <= client.heldout_samples:
        raise Refused(f"it scored {report.scored_samples} samples, of {client.heldout_samples} held out")
    for name, value in (("loss", report.loss_rms), ("gradient norm", report.gradient_rms)):
        if not 0 <= value < 1e100:
            raise Refused(f"its {name} is {value}")


def check_audit(payload: bytes, job: Job) -> None:
    try:
        Audit.from_bytes(payload, job.audit_samples)
    except ValueError as error:
        raise Refused(str(error)) from None


def _check_delta(delta: Delta, packing: Packing) -> None:
    if not delta.parts:
        raise Refused(f"tensor {next(iter(packing.spans))!r} is missing")
    # Anything near a dtype's limit could overflow once it is summed with other updates.
    limit = min([1e30, *(largest(stretch.dtype) / 4 for stretch in packing.stretches)])
    if beyond := delta.first_beyond(limit):
        name, value = packing.tensor_at(beyond[0]), beyond[1]
        if not math.isfinite(value):
            raise Refused(f"tensor {name!r} holds NaN or infinity")
        raise Refused(f"tensor {name!r} changes by {abs(value):.3g}, and the limit is {limit:.3g}")


def _distance(values: Array, current: Array) -> float:
    """To three figures, since each is stored. It is zero only if nothing has changed."""
    if values.dtype.kind == "c":
        return float(np.any(values != current))
    if is_floating(values.dtype.name):
        values, current = widened(values), widened(current)
    moved = values != current
    change = np.nan_to_num(values[moved].astype(np.float64) - current[moved], posinf=1e100, neginf=1e100)
    return float(f"{max(math.sqrt(dot(change, change)), 1e-100 * change.size):.3g}")


def _check_buffer(name: str, values: Array, current: Array) -> None:
    if not is_floating(values.dtype.name):
        return
    values, current = widened(values), widened(current)
    # A mask may rightly hold infinities, so only new ones are wrong.
    if not np.all((np.abs(values, dtype=np.float64) < 1e100) | (values == current)):
        raise Refused(f"tensor {name!r} holds NaN or infinity")
    if name.endswith("running_var") and np.any(values < 0):
        raise Refused(f"tensor {name!r} holds a negative variance")


def check_update(payload: bytes, model: Model, *, spectral: bool) -> Norms:
    try:
        changes = Changes(model.packing, payload)
        _check_delta(delta := changes.delta(), model.packing)
        if delta.spectral != spectral:
            raise Refused("its update is not coded as its job asked")
        moves = {}
        for name, values in changes.buffers(model).items():
            _check_buffer(name, values, model[name])
            moves[name] = _distance(values, model[name])
    except CodecError as error:
        raise Refused(str(error)) from None
    return Norms(delta.norm(), tuple(moves.get(name, 0.0) for name in model.packing.buffers))


def _finite(model: Model) -> Model:
    for name in model.packing.spans:
        if not np.isfinite(widened(model[name])).all():
            raise Refused(f"tensor {name!r} holds NaN or infinity")
    for name in model.packing.buffers:
        _check_buffer(name, model[name], model[name])
    return model


def model_from_client(snapshot: bytes, packing: Packing) -> Model:
    if len(snapshot) != packing.snapshot_bytes:
        raise Refused(f"its model has {len(snapshot)} bytes, not {packing.snapshot_bytes}")
    return _finite(Model(packing, np.frombuffer(snapshot, np.uint8).copy()))


def model_from_file(tensors: Mapping[str, Array], layout: Layout) -> Model:
    """The file may also hold tied copies and frozen tensors."""
    found, model = dict(tensors), {}
    for tensor in layout.tensors:
        copies = [found.pop(name) for name in (tensor.name, *tensor.aliases) if name in found]
        if copies and copies[0].shape != tensor.shape:
            raise Refused(
                f"tensor {tensor.name!r} has shape {list(copies[0].shape)}, not {list(tensor.shape)}"
            )
        values = copies[0].astype(dtype_named(tensor.dtype), copy=False) if copies else None
        if tensor.role == "frozen":
            if values is not None and digest_of(values) != tensor.digest:
                raise Refused(
                    f"frozen tensor {tensor.name!r} differs from the clients'. Frozen tensors are never "
                    "sent, so load them in the task's model function"
                )
        elif values is None:
            raise Refused(f"tensor {tensor.name!r} is missing")
        else:
            model[tensor.name] = values
    for name in found:
        raise Refused(f"the model has no tensor {name!r:.100}")
    return _finite(Model.of(layout.packing, model))
