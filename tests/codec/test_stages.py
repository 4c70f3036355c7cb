"""Pruning, k-means and Huffman coding, each against small cases worked by hand."""

import numpy as np
import pytest

from benchmarks.codec import optimal_huffman_bits
from lowtide.codec import CodecError, decode, encode
from lowtide.codec.binary import Reader
from lowtide.codec.huffman import read_stream, write_stream
from lowtide.codec.kmeans import cluster
from lowtide.codec.positions import read_positions, write_positions
from lowtide.codec.pruning import most_survivors, prune


def through(sparsity, clusters=32, **tensors):
    arrays = {name: np.array(values, np.float32) for name, values in tensors.items()}
    return {name: array.tolist() for name, array in decode(encode(arrays, sparsity, clusters)).items()}


def test_one_threshold_serves_all_tensors():
    assert through(0.5, a=[1, -2, 3, -7], b=[4, -5, 6, 8]) == {"a": [0, 0, 0, -7], "b": [0, -5, 6, 8]}


def test_ties_survive_in_order_of_name_then_position():
    assert through(0.5, b=[2, 2, 9], a=[1, -2, 2]) == {"a": [0, -2, 2], "b": [0, 0, 9]}


def test_zeros_count_as_pruned_and_take_no_cluster():
    assert through(0.25, 1, a=[0, 0, -0.0, 0, 0, 0, 3, 5]) == {"a": [0, 0, 0, 0, 0, 0, 4, 4]}


def test_exact_tensors_do_not_move_the_threshold():
    tensors = {"small": np.array([1.0, 2.0]), "large": np.array([8.0, 9.0])}
    assert decode(encode(tensors, exact=["large"]))["small"].tolist() == [0, 2]


def test_kmeans_moves_values_between_clusters():
    # Centres 1 and 21 split at 11. Means 7 and 17 split at 12. Means 8.25 and 19.5 hold.
    codebook, labels = cluster(np.array([21, 1, 10, 12, 10, 18], np.float32), 2)
    assert codebook.tolist() == [8.25, 19.5]
    assert labels.tolist() == [1, 0, 0, 0, 0, 1]


@pytest.mark.parametrize("outlier", [1e3, -1e30, np.finfo(np.float64).min])
def test_an_outlier_costs_the_other_values_little(outlier):
    values = np.append(np.random.default_rng(0).uniform(-1, 1, 5000), outlier)
    codebook, labels = cluster(values, 32)
    assert codebook[labels[-1]] == outlier
    even_error = 2 / 31 / np.sqrt(12)
    assert np.std(codebook[labels] - values) < 1.15 * even_error


def test_every_value_takes_its_nearest_centre():
    values = np.random.default_rng(0).laplace(size=20_000)
    codebook, labels = cluster(values, 256)
    assert np.array_equal(labels, np.abs(values[:, None] - codebook).argmin(axis=1))


def test_huffman_lengths():
    # Shares of 8, 4, 2, 1 and 1 in 16 take codes of 1, 2, 3, 4 and 4 bits: 30 bits for 16 symbols.
    symbols = np.tile(np.repeat(np.arange(5, dtype=np.uint8), [8, 4, 2, 1, 1]), 800)
    stream = write_stream(symbols, 3)
    assert optimal_huffman_bits(symbols) == 30 * 800
    # DEFLATE's end marker adds a bit to the rarest code, and its table takes a few bytes.
    assert 31 * 100 < len(stream) < 31 * 100 + 24
    assert np.array_equal(read_stream(Reader(stream), symbols.size, 3), symbols)


def test_a_short_stream_is_packed_as_bit_planes():
    assert write_stream(np.array([1, 2, 3, 0], np.uint8), 2) == bytes([0, 0b1010_0110])


@pytest.mark.parametrize("gap", [0, 1, 127, 128, 255, 256, 2**14 - 1, 2**14, 2**21, 2**28])
def test_gaps_of_any_length(gap):
    positions, size = np.array([gap, gap + 1, gap + 300]), gap + 301
    stream = write_positions(positions, size)
    assert np.array_equal(read_positions(Reader(stream), 3, size), positions)


def test_laplace_values_shrink_elevenfold_with_little_error_beyond_pruning():
    values = np.random.default_rng(0).laplace(size=200_000).astype(np.float32)
    payload = encode({"a": values})
    assert values.nbytes / len(payload) > 11
    # Pruning half of a Laplace sample alone loses 0.183 of its norm.
    assert np.linalg.norm(decode(payload)["a"] - values) / np.linalg.norm(values) < 0.205


@pytest.mark.parametrize("sparsity", [0.8, 0.95, 0.9999])
@pytest.mark.parametrize("kind", ["laplace", "ties", "mostly zero", "rising"])
def test_the_shortlist_keeps_the_very_survivors_that_a_full_sort_would(kind, sparsity):
    rng, size = np.random.default_rng(0), 300_000
    values = {
        "laplace": rng.laplace(size=size),
        "ties": rng.integers(-3, 4, size),
        "mostly zero": rng.normal(size=size) * (rng.random(size) < 0.001),
        "rising": np.arange(size),
    }[kind].astype(np.float32)
    first, _, second = prune({"a": values[:1000], "b": values[:0], "c": values[1000:]}, sparsity)
    best = np.argsort(-np.abs(values), kind="stable")[: most_survivors(size, sparsity)]
    assert np.array_equal(np.append(first, second + 1000), np.sort(best[values[best] != 0]))


def test_nan_is_refused_though_no_sample_meets_it():
    values = np.ones(10**6, np.float32).cumsum()
    values[12_345] = np.nan
    with pytest.raises(CodecError, match="'a' holds NaN"):
        encode({"a": values}, 0.99)


def test_a_spared_tensor_is_not_pruned_and_moves_no_threshold():
    tensors = {"small": np.array([1.0, 2.0]), "large": np.array([8.0, 9.0])}
    found = decode(encode(tensors, 0.5, 1, spared=["small"]))
    assert (found["small"].tolist(), found["large"].tolist()) == ([1, 2], [0, 9])
