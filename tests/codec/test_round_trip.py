"""What `encode` promises about any tensors, and what it refuses."""

import math

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from lowtide.codec import CodecError, TensorInfo, decode, describe, encode, iter_decode, largest_payload
from lowtide.codec.header import DTYPE_NAMES, FLOATS
from lowtide.dtypes import dtype_named

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@st.composite
def floats(draw):
    """A finite tensor of some kind that strains one stage or another."""
    dtype = dtype_named(draw(st.sampled_from(FLOATS)))
    shape = draw(hnp.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=24))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    size, limits = math.prod(shape), ml_dtypes.finfo(dtype)
    bits = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)
    with np.errstate(invalid="ignore"):
        any_finite = np.where(np.isfinite(bits), bits, dtype.type(1))
    kinds = [
        any_finite,
        rng.uniform(-1, 1, size),
        rng.uniform(-1, 1, size) * float(limits.max),
        rng.integers(-300, 300, size) * float(limits.smallest_subnormal),
        1 + rng.integers(0, 40, size) * float(limits.eps),
        rng.integers(-2, 3, size).astype(float),
    ]
    values = kinds[draw(st.integers(0, len(kinds) - 1))].astype(dtype)
    values[rng.random(size) < draw(st.sampled_from([0, 0.87, 0.995]))] = 0
    return values.reshape(shape).T


models = st.dictionaries(st.text(max_size=5), floats(), max_size=4)
sparsities = st.sampled_from([0, 0.5, 0.875]) | st.floats(0, 1, exclude_max=True)
cluster_counts = st.sampled_from([1, 2, 32, 256]) | st.integers(1, 256)


@given(models, sparsities, cluster_counts)
def test_a_lossy_round_trip_stays_within_its_settings(tensors, sparsity, clusters):
    decoded = decode(encode(tensors, sparsity, clusters))
    assert decoded.keys() == tensors.keys()
    size = sum(tensor.size for tensor in tensors.values())
    assert sum(np.count_nonzero(tensor != 0) for tensor in decoded.values()) < size * (1 - sparsity) + 1.001
    for name, tensor in tensors.items():
        assert (decoded[name].shape, decoded[name].dtype) == (tensor.shape, tensor.dtype)
        before, after = tensor.astype(np.float64), decoded[name].astype(np.float64)
        assert np.unique(after[after != 0]).size <= clusters
        assert not after[before == 0].any()
        assert np.abs(after).max(initial=0) <= np.abs(before).max(initial=0)


@given(models, sparsities, cluster_counts, st.integers(0, 2))
def test_no_payload_exceeds_its_bound(tensors, sparsity, clusters, spared):
    payload = encode(tensors, sparsity, clusters, exact=list(tensors)[:spared])
    assert len(payload) <= largest_payload(describe(payload), sparsity, clusters)


@pytest.mark.parametrize(("sparsity", "clusters"), [(0, 256), (0.5, 32), (0.87, 16), (0.88, 2), (0.99, 8)])
def test_the_bound_is_within_double_for_values_that_code_badly(sparsity, clusters):
    payload = encode({"a": np.random.default_rng(0).uniform(1, 2, 200_000)}, sparsity, clusters)
    assert len(payload) <= largest_payload(describe(payload), sparsity, clusters) < 2 * len(payload)


@given(models, sparsities)
def test_key_order_and_layout_do_not_matter_and_the_input_is_untouched(tensors, sparsity):
    copies = {name: tensor.copy(order="C") for name, tensor in reversed(tensors.items())}
    before = {name: tensor.tobytes() for name, tensor in copies.items()}
    assert encode(copies, sparsity) == encode(tensors, sparsity)
    assert {name: tensor.tobytes() for name, tensor in copies.items()} == before


@given(floats())
def test_few_distinct_values_come_back_exactly(tensor):
    few = np.resize(tensor.ravel()[:32], tensor.shape)
    assert np.array_equal(decode(encode({"a": few}, 0))["a"], few)


@pytest.mark.parametrize("dtype", DTYPE_NAMES)
@pytest.mark.parametrize("shape", [(), (0, 3), (40, 50)])
def test_exact_tensors_keep_every_bit(dtype, shape):
    noise = np.frombuffer(
        np.random.default_rng(0).bytes(math.prod(shape) * dtype_named(dtype).itemsize), np.uint8
    )
    tensor = (noise > 127 if dtype == "bool" else noise.view(dtype_named(dtype))).reshape(shape).T
    payload = encode({"a": tensor}, exact=["a"] if dtype in FLOATS else [])
    back = decode(payload)["a"]
    assert (back.shape, back.dtype, back.tobytes()) == (tensor.shape, tensor.dtype, tensor.tobytes())
    assert back.flags.writeable
    assert describe(payload) == {"a": TensorInfo(tensor.shape, dtype, True)}


def test_byte_order_does_not_matter():
    little = {"a": np.arange(99, dtype="<f4"), "b": np.arange(3, dtype="<i8")}
    assert encode({"a": little["a"].astype(">f4"), "b": little["b"].astype(">i8")}) == encode(little)


def test_thousands_of_tiny_tensors():
    tensors = {f"layer.{n}.bias": np.array([n, -n], np.float32) for n in range(2000)}
    payload = encode(tensors, 0)
    assert len(payload) < 20 * len(tensors)
    assert all(np.array_equal(tensor, tensors[name]) for name, tensor in iter_decode(payload))


def test_only_picks_tensors():
    payload = encode({"weight": np.ones(2), "steps": np.array(8)})
    assert decode(payload, only=["steps"]) == {"steps": 8}
    assert decode(payload, only=[]) == {}
    with pytest.raises(CodecError, match="Did you mean 'weight'"):
        iter_decode(payload, only=["wieght"])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_lossy_tensor_must_be_finite(dtype, value):
    with pytest.raises(CodecError, match="'bad' holds NaN or Inf"):
        encode({"a": np.ones(3, np.float32), "bad": np.array([1, value], dtype_named(dtype))})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *[({"sparsity": value}, "sparsity must be") for value in (1, -0.1, math.nan, "0.5")],
        *[({"clusters": value}, "clusters must be") for value in (0, 257, 2.5)],
        ({"exact": ["b"]}, "names no tensor 'b'"),
        ({"exact": "a"}, "collection of names"),
        ({"tensors": {"a": [1.0]}}, "'a' must be a NumPy array"),
        ({"tensors": {1: np.ones(1)}}, "name must be a string"),
        ({"tensors": {"a": np.array(["text"], object)}}, "'a' has dtype object"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(CodecError, match=message):
        encode(**{"tensors": {"a": np.ones(2)}, **arguments})


def test_names_may_come_from_a_generator():
    tensors = {"running_var": np.linspace(0.1, 1, 100), "weight": np.ones(3)}
    payload = encode(tensors, exact=(name for name in tensors if "running" in name))
    assert np.array_equal(decode(payload, only=iter(["running_var"]))["running_var"], tensors["running_var"])
