"""One-dimensional k-means: Lloyd's algorithm from linearly spaced centres.

In sorted values a cluster is a run, so a clustering is just the `edges` between runs. With running sums,
an iteration then costs a binary search for each cluster, however many values there are.
"""

import numpy as np

from lowtide.tensors import Array

# Later iterations mostly even out the clusters' sizes, which leaves Huffman coding less to gain: on
# ResNet-12 deltas, running to convergence adds 12% to the size and takes 2% off the error.
MAX_ITERATIONS = 20
_COMPARISONS_IN_CACHE = 2**19


def cluster(values: Array, clusters: int, tolerance: float = 0.0) -> tuple[Array, Array]:
    """A rising codebook of at most `clusters` entries, and the uint8 number of each value's nearest.

    A quarter as many will do if they lose less than the share `tolerance` of the values' squares.
    """
    wide = values.astype(np.float64 if values.itemsize == 8 else np.float32, copy=False)
    ordered = np.sort(wide)
    changes = ordered[1:] != ordered[:-1]
    if np.count_nonzero(changes) < clusters:
        codebook = np.append(ordered[:1], ordered[1:][changes]).astype(values.dtype)
    else:
        codebook = _centres(ordered, clusters, tolerance).astype(values.dtype)
    return codebook, _nearest(wide, codebook.astype(wide.dtype))


def _centres(ordered: Array, clusters: int, tolerance: float) -> Array:
    # Sums of the very largest float64 values would overflow.
    scale = 2.0**40 if max(-float(ordered[0]), float(ordered[-1])) > 2.0**980 else 1.0
    line = _Line(np.divide(ordered, scale, dtype=np.float64))
    edges = _lloyd(line, max(1, clusters // 4) if tolerance else clusters)
    if tolerance and not line.error(edges) <= tolerance:
        edges = _lloyd(line, clusters)
    # Rounding must not carry a mean out of its run, or beyond the dtype's range.
    centres: Array = line.means(edges).clip(*line.ends(edges)) * scale
    return centres


def _lloyd(line: "_Line", clusters: int) -> Array:
    edges = line.assign(np.linspace(line.values[0], line.values[-1], clusters))
    # An outlier stretches the first centres so far apart that most get no values.
    if 2 * (edges.size - 1) <= clusters:
        edges = line.split(edges, clusters)
    for _ in range(MAX_ITERATIONS - 1):
        before, edges = edges, line.assign(line.means(edges))
        if edges.tobytes() == before.tobytes():
            break
    return edges


class _Line:
    """Sorted values, and the steps of k-means on them."""

    def __init__(self, values: Array) -> None:
        self.values = values
        # Summed outwards from zero, so that a huge outlier cannot swamp the sums of smaller values.
        zero = int(values.searchsorted(0))
        self._sums = np.zeros(values.size + 1)
        np.cumsum(values[zero:], out=self._sums[zero + 1 :])
        np.cumsum(-values[:zero][::-1], out=self._sums[:zero][::-1])

    def means(self, edges: Array) -> Array:
        sums = self._sums[edges]
        means: Array = (sums[1:] - sums[:-1]) / (edges[1:] - edges[:-1])
        return means

    def error(self, edges: Array) -> float:
        """The share of the values' squares that their runs' means lose."""
        with np.errstate(all="ignore"):
            kept = np.sum(np.diff(edges) * self.means(edges) ** 2)
            return float(1 - kept / np.einsum("i,i", self.values, self.values))

    def ends(self, edges: Array) -> tuple[Array, Array]:
        """The least and the greatest value of each run."""
        return self.values[edges[:-1]], self.values[edges[1:] - 1]

    def assign(self, centres: Array) -> Array:
        """The edges of the runs nearest to each centre. A centre that gets no values is dropped."""
        inner = self.values.searchsorted((centres[1:] + centres[:-1]) / 2, "right")
        return np.array(sorted({0, *inner.tolist(), self.values.size}))

    def split(self, edges: Array, clusters: int) -> Array:
        """Halve the range of the run with most error at stake, until there are `clusters` runs."""
        for _ in range(clusters + 1 - edges.size):
            low, high = self.ends(edges)
            worst = ((high - low) * np.sqrt(edges[1:] - edges[:-1])).argmax()
            cut = self.values.searchsorted(_boundary(low[worst], high[worst]), "right")
            edges = np.array(sorted({*edges.tolist(), int(cut)}))
        return edges


def _boundary(low: Array, high: Array) -> Array:
    """Halfway up, but below `high` even when the two are neighbouring floats."""
    middle = low / 2 + high / 2
    return np.where(middle < high, middle, low)


def _nearest(values: Array, codebook: Array) -> Array:
    """Count the boundaries below each value: SIMD does that several times faster than a binary search."""
    boundaries = _boundary(codebook[:-1], codebook[1:])[:, None]
    labels = np.empty(values.size, np.uint8)
    step = _COMPARISONS_IN_CACHE // codebook.size
    for start in range(0, values.size, step):
        above = values[start : start + step] > boundaries
        above.view(np.uint8).sum(axis=0, dtype=np.uint8, out=labels[start : start + step])
    return labels
