"""What becomes of each kind of tensor in a round, and which updates never get that far."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from lowtide import codec
from lowtide.engine import Refused
from lowtide.errors import LowtideError
from lowtide.tensors import to_safetensors
from tests.engine.rig import hello, running, w

METHODS = ["fedavg", "fedsag"]


def f32(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("method", METHODS)
def test_batchnorm_statistics_are_a_weighted_mean_with_no_memory(tmp_path, method):
    def state(mean, variance):
        return w(0) | {"running_mean": f32(mean), "running_var": f32(variance)}

    options = {"buffers": ["running_mean", "running_var"], "aggregation": {"method": method}}
    with running(tmp_path, state(1, 100), {"a": 10, "b": 30}, **options) as rig:
        model = rig.round(a=state(0, 8), b=state(4, 0))
        assert (model["running_mean"], model["running_var"]) == (3, 2)
        # Server memory of that steep fall would now take the variance below zero.
        assert rig.round(a=state(3, 0.5))["running_var"] == 0.5


def test_a_client_that_left_a_buffer_alone_counts_for_its_current_value(tmp_path):
    model = w(0) | {"mean": f32(8), "mask": f32(0, -np.inf)}
    with running(tmp_path, model, {"a": 10, "b": 30}, buffers=["mean", "mask"]) as rig:
        merged = rig.round(a=w(0) | {"mean": f32(0)}, b=w(0))
    assert merged["mean"] == 6
    assert merged["mask"].tolist() == [0, -np.inf]


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_counter_stays_a_scalar_int64(tmp_path, method):
    def state(count):
        return w(0) | {"num_batches_tracked": np.array(count, np.int64)}

    options = {"buffers": ["num_batches_tracked"], "aggregation": {"method": method}}
    with running(tmp_path, state(0), {"a": 3, "b": 7, "c": 11}, **options) as rig:
        counter = rig.round(a=state(8), b=state(8), c=state(8))["num_batches_tracked"]
    assert (counter.dtype, counter.shape, counter) == (np.int64, (), 8)


@pytest.mark.parametrize("method", METHODS)
def test_odd_tensors_keep_their_shape_and_dtype(tmp_path, method):
    model = {
        "half": np.ones((2, 1), np.float16),
        "brain": np.ones(2, bfloat16),
        "double": np.array(1.0),
        "empty": np.ones((0, 3), np.float32),
        "flags": np.array([False, False]),
    }
    update = {
        "half": np.ones((2, 1)),
        "brain": np.array([1.0, 2]),
        "double": np.array(2.0**-40),
        "empty": np.ones((0, 3)),
        "flags": np.array([True, False]),
    }
    with running(tmp_path, model, {"a": 1, "b": 1}, buffers=["flags"], aggregation={"method": method}) as rig:
        merged = rig.round(a=update, b=update)
    assert {k: (a.shape, a.dtype) for k, a in merged.items()} == {
        k: (a.shape, a.dtype) for k, a in model.items()
    }
    assert merged["half"].tolist() == [[2], [2]]
    assert merged["brain"].tolist() == [2, 3]
    assert merged["double"] == 1 + 2.0**-40
    assert merged["flags"].tolist() == [True, False]


def test_low_precision_updates_are_summed_in_float32(tmp_path):
    # In bfloat16, 256 + 1 is 256, so a running sum would drop each 1.
    updates = {"a": w(256 * 4), "b": w(4), "c": w(4), "d": w(-256 * 4)}
    with running(
        tmp_path,
        {"w": np.zeros(1, bfloat16)},
        dict.fromkeys(updates, 1),
        aggregation={"method": "fedavg", "clip": "off"},
    ) as rig:
        assert rig.round(**updates)["w"] == 2


def test_neither_key_order_nor_arrival_order_matters(tmp_path):
    rng = np.random.default_rng(0)
    model = {name: rng.normal(size=50).astype(np.float32) for name in "xyz"}
    updates = {client: {name: rng.normal(size=50).astype(np.float32) for name in model} for client in "abc"}
    snapshots = []
    for order in (list, reversed):
        (folder := tmp_path / order.__name__).mkdir()
        with running(folder, dict(order(model.items())), dict.fromkeys(order("abc"), 7)) as rig:
            for client, job in order(rig.jobs().items()):
                rig.answer(job, dict(order(updates[client].items())))
            rig.jobs()
            snapshots.append(to_safetensors(rig.model))
    assert snapshots[0] == snapshots[1] != to_safetensors(model)


GOOD = w(1, 2) | {"running_var": f32(2)}
BAD = {
    "a shape that broadcasts": ({"tensors": w(1)}, "'w' is float32[1], not float32[2]"),
    "another rank": ({"tensors": {"w": f32([1, 2])}}, "'w' is float32[1, 2]"),
    "another dtype": ({"tensors": {"w": np.array([1, 2])}}, "'w' is int64"),
    "a short group": ({"tensors": {".s": f32(1)}}, "'.s' is float32[1], not float32[2]"),
    "groups that were not asked for": ({"tensors": {".s": f32(1, 2)}}, "not coded as its job asked"),
    "NaN in a group": ({"tensors": {".s": f32(1, np.nan)}}, "'w' holds NaN"),
    "a long buffer": (
        {"tensors": w(1, 2) | {".b": np.uint8([128, *[0] * 12])}},
        "buffers are not of the model's sizes",
    ),
    "NaN": ({"tensors": w(1, np.nan)}, "'w' holds NaN"),
    "infinity": ({"tensors": w(-np.inf, 1)}, "'w' holds NaN or infinity"),
    "a value that would overflow": ({"tensors": w(3e38, 1)}, "'w' changes by 3e+38"),
    "NaN in a buffer": ({"tensors": GOOD | {"running_var": f32(np.nan)}}, "'running_var' holds NaN"),
    "a negative variance": ({"tensors": GOOD | {"running_var": f32(-1)}}, "'running_var' holds a negative"),
    "a lossy buffer": ({"payload": codec.encode(GOOD)}, "no trainable tensor 'running_var'"),
    "a missing tensor": ({"tensors": {"running_var": f32(1)}}, "'w' is missing"),
    "an extra tensor": ({"tensors": GOOD | {"v": f32(1)}}, "no trainable tensor 'v'"),
    "a cut payload": ({"payload": codec.encode(GOOD, exact=GOOD)[:-1]}, "payload"),
    "no samples": ({"tensors": GOOD, "trained_samples": 0}, "sample count, 0,"),
    "negative samples": ({"tensors": GOOD, "trained_samples": -5}, "sample count, -5,"),
    "a billion samples": ({"tensors": GOOD, "trained_samples": 10**9}, "is not from 1 to 10"),
    "a NaN loss": ({"tensors": GOOD, "loss_rms": float("nan")}, "loss is nan"),
}


@pytest.mark.parametrize(("answer", "reason"), BAD.values(), ids=BAD)
def test_a_bad_update_is_refused_by_name_and_the_round_goes_on(tmp_path, answer, reason):
    model = w(10, 20) | {"running_var": f32(1)}
    with running(tmp_path, model, {"bad": 10, "good": 10}, buffers=["running_var"]) as rig:
        jobs = rig.jobs()
        entry = rig.answer(jobs["bad"], **answer)
        rig.answer(jobs["good"], GOOD)
        rig.jobs()
    assert (entry.outcome, entry.grams > 0) == ("refused", True)
    (problem,) = rig.heard.problems
    assert problem.startswith("bad: ") and reason in problem
    assert reason in rig.heard.rounds[0].problems["bad"]
    assert to_safetensors(rig.model) == to_safetensors(w(11, 22) | {"running_var": f32(2)})


def test_a_client_with_another_model_is_refused(tmp_path):
    with running(tmp_path, w(1, 2), {"a": 1}) as rig:
        with pytest.raises(Refused, match=r"model of b .* 'w' is float32\[3\] .* not float32\[2\]"):
            rig.run.join(hello("b", w(1, 2, 3)))
        assert list(rig.engine.clients) == ["a"]


def test_the_first_model_can_come_from_a_file(tmp_path):
    (tmp_path / "first.safetensors").write_bytes(to_safetensors({"w": np.array([5, 6], np.float16)}))
    with running(tmp_path, w(0, 0), {"a": 1}, run={"initial_model": "first.safetensors"}) as rig:
        assert rig.round(a=w(1, 1))["w"].tolist() == [6, 7]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (to_safetensors(w(1)), r"'w' has shape \[1\], not \[2\]"),
        (to_safetensors({"v": f32(1, 2)}), "'w' is missing"),
        (to_safetensors(w(1, 2) | {"v": f32(1)}), "no tensor 'v'"),
        (to_safetensors(w(1, np.nan)), "'w' holds NaN"),
        (b"a pickle", "not in the safetensors format"),
    ],
)
def test_a_wrong_first_model_is_explained(tmp_path, content, reason):
    (tmp_path / "first").write_bytes(content)
    with (
        pytest.raises(LowtideError, match=f"initial_model.*{reason}"),
        running(tmp_path, w(0, 0), {"a": 1}, run={"initial_model": "first"}) as rig,
    ):
        rig.jobs()
