"""Flat models and their changes, over layouts of every kind."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ml_dtypes import bfloat16

from lowtide.compression import Codings
from lowtide.messages import Coding
from lowtide.settings import CompressionSection
from lowtide.tensors import digest_of
from lowtide.weights.buffers import write_buffers
from lowtide.weights.changes import Changes, largest_changes, pack
from lowtide.weights.model import Model
from lowtide.weights.spectra import from_spectrum, to_spectrum
from tests.engine.rig import hello

SHAPES = [(), (0, 3), (7,), (40, 33), (16, 9, 3, 3), (20, 12, 1, 5), (40, 30, 1, 1)]
LAYOUTS = st.lists(
    st.tuples(st.sampled_from(SHAPES), st.sampled_from([np.float32, np.float16, bfloat16, np.float64])),
    min_size=1,
    max_size=5,
).filter(lambda layout: any(0 not in shape for shape, _ in layout))
CODINGS = st.builds(Coding, sparsity=st.floats(0, 0.99), clusters=st.integers(0, 20), grouped=st.booleans())


def model_of(tensors, buffers=()):
    return Model.of(hello("a", tensors, buffers=buffers).task.layout.packing, tensors)


@given(LAYOUTS, CODINGS)
def test_a_reader_gets_the_senders_bits_and_nothing_is_lost_from_what_is_owed(layout, coding):
    rng = np.random.default_rng(0)
    tensors = {str(n): np.asarray(rng.normal(size=shape), dtype) for n, (shape, dtype) in enumerate(layout)}
    steps = {name: np.asarray(rng.normal(size=tensor.shape)) for name, tensor in tensors.items()}
    tensors |= {"flag": np.array([False] * 3), "count": np.array(1)}
    ours, theirs = (model_of(tensors, ["flag", "count"]) for _ in range(2))
    packing = ours.packing
    owed = packing.add_tensors(packing.zeros(), steps.items(), spectral=coding.grouped)

    payload, delta = pack(packing, coding, owed.copy(), write_buffers(packing, {"count": np.array(2)}))
    ours.add(delta, owed=owed)
    ours.assign({"count": 2})
    theirs.apply(payload)

    assert ours.digest() == theirs.digest() and len(payload) <= largest_changes(packing, coding)
    for name, left in packing.tensors(owed, spectral=coding.grouped).items():
        moved = ours[name].astype(float) - tensors[name].astype(float)
        np.testing.assert_allclose(moved + left, steps[name], atol=1e-5)


def test_a_flat_kernel_is_one_frequency():
    spectrum = to_spectrum(np.full((1, 2, 3, 3), 2, np.float32))
    assert spectrum == pytest.approx([6, 6] + [0] * 16, abs=1e-5)


def test_the_bits_of_the_transform_never_change():
    spectrum = np.arange(2 * 3 * 5 * 7, dtype=np.float32) / 7
    assert digest_of(from_spectrum(spectrum, (2, 3, 5, 7)))[:16] == "56277a314dd42f5c"


def auto(tensors):
    return Codings(CompressionSection(), model_of(tensors).packing)


def test_auto_keeps_more_of_an_update_the_longer_its_client_has_waited():
    codings = auto({"w": np.zeros(10**6, np.float32)})
    kept = [1 - codings.up(waited_rounds).sparsity for waited_rounds in (1, 3, 6, 10**4)]
    assert kept == pytest.approx([0.062, 0.062, 0.124, 0.31])
    assert [1 - codings.up(3, rate).sparsity for rate in (1, 0)] == pytest.approx([0.062 * 1.7, 0.062 * 0.3])


def test_auto_spares_small_tensors_that_one_threshold_would_erase():
    rng = np.random.default_rng(0)
    deltas = {"weight": rng.laplace(size=(300, 300)), "bias": 1e-3 * rng.normal(size=300)}
    deltas = {name: values.astype(np.float32) for name, values in deltas.items()}
    packing, vector = model_of(deltas).packing, np.zeros(90_300, np.float32)
    payload, _ = pack(
        packing, auto(deltas).up(1), packing.add_tensors(vector.copy(), deltas.items(), spectral=True), b""
    )
    Changes(packing, payload).delta().add_to(vector, 1)
    sent = packing.tensors(vector, spectral=True)
    assert np.linalg.norm(sent["bias"] - deltas["bias"]) < 0.15 * np.linalg.norm(deltas["bias"])
    assert vector.nbytes > 44 * len(payload)


@pytest.mark.parametrize(("outliers", "levels"), [(0, range(3, 5)), (2000, range(9, 17))])
def test_auto_takes_more_clusters_when_a_few_values_dwarf_the_rest(outliers, levels):
    vector = np.random.default_rng(0).laplace(size=100_000).astype(np.float32)
    vector[:outliers] *= 50
    _, delta = pack(model_of({"w": vector}).packing, auto({"w": vector}).up(1), vector, b"")
    assert np.unique(delta.parts[0][1].values).size in levels


def test_auto_sends_a_tiny_model_exactly():
    codings = auto({"w": np.zeros(1000, np.float32)})
    assert (codings.up(1).clusters, codings.down) == (0, None)


def test_naming_a_sparsity_means_fixed():
    assert CompressionSection(sparsity=0.9).method == "fixed"
