"""Size, speed and error of the codec at its default settings: `python -m benchmarks.codec [--json]`."""

import argparse
import heapq
import json
import math
import timeit
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import numpy as np

from lowtide.codec import decode, encode, kmeans
from lowtide.codec.huffman import write_stream
from lowtide.codec.positions import write_positions

Tensors = dict[str, np.ndarray]

CACHE = Path(__file__).parents[1] / "runs" / "codec-benchmark"
SEED = 0
ROUNDS = 4
STEPS = 4
BATCH = 32
REPEATS = 7
COLUMNS = {
    "case": ("Input", "{}"),
    "ratio": ("Smaller than float32", "{:.2f}×"),
    "labels_over_optimal": ("Cluster numbers over optimal", "{:+.1%}"),
    "gaps_over_optimal": ("Gaps over optimal", "{:+.1%}"),
    "encode_ms": ("Encode", "{:.1f} ms"),
    "speedup_over_zlib": ("Faster than zlib", "{:.1f}×"),
    "decode_ms": ("Decode", "{:.1f} ms"),
    "error": ("Error", "{:.3f}"),
    "pruning_error": ("Pruning alone", "{:.3f}"),
    "converged_ratio": ("Converged: smaller", "{:.2f}×"),
    "converged_error": ("Converged: error", "{:.3f}"),
}


def train_deltas(model_name: str, data: Path) -> list[Tensors]:
    """What one client would encode in each round: its new delta plus what earlier rounds left unsent."""
    import torch

    from lowtide.tasks.images.models import MODELS

    torch.set_num_threads(1)
    torch.manual_seed(SEED)
    with np.load(data) as arrays:
        images, labels = torch.from_numpy(arrays["x_train"]), torch.from_numpy(arrays["y_train"]).long()
    model = MODELS[model_name](3, 10)
    weights = {name: parameter.detach().numpy() for name, parameter in model.named_parameters()}
    unsent = {name: np.zeros_like(weight) for name, weight in weights.items()}
    deltas = []
    for batches in torch.randperm(len(images))[: ROUNDS * STEPS * BATCH].view(ROUNDS, STEPS, BATCH):
        before = {name: weight.copy() for name, weight in weights.items()}
        optimiser = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
        for batch in batches:
            optimiser.zero_grad()
            logits = model(images[batch].permute(0, 3, 1, 2) / 255)
            torch.nn.functional.cross_entropy(logits, labels[batch]).backward()
            optimiser.step()
        deltas.append({name: weights[name] - before[name] + unsent[name] for name in weights})
        for name, sent in decode(encode(deltas[-1])).items():
            unsent[name] = deltas[-1][name] - sent
            weights[name][...] = before[name] + sent
    return deltas


def cached_deltas(model_name: str, data: Path) -> list[Tensors]:
    stem = f"{model_name}-{zlib.crc32(data.read_bytes()):08x}-{SEED}-{ROUNDS}x{STEPS}x{BATCH}"
    paths = [CACHE / f"{stem}-round{number + 1}.npz" for number in range(ROUNDS)]
    if not all(path.exists() for path in paths):
        CACHE.mkdir(parents=True, exist_ok=True)
        for path, delta in zip(paths, train_deltas(model_name, data), strict=True):
            np.savez(path, **delta)
    return [dict(np.load(path)) for path in paths]


def cases(data: Path) -> Iterator[tuple[str, Tensors]]:
    for number, delta in enumerate(cached_deltas("resnet12", data), start=1):
        yield f"resnet12, round {number}", delta
    values = np.random.default_rng(SEED).laplace(size=11_000_000).astype(np.float32)
    yield "11M Laplace, 1 tensor", {"values": values}
    yield "11M Laplace, 60 tensors", {f"part{n}": part for n, part in enumerate(np.array_split(values, 60))}
    yield "small-cnn, round 1", cached_deltas("small-cnn", data)[0]


def optimal_huffman_bits(symbols: np.ndarray) -> int:
    """Huffman's construction, apart from the codec's: each merge adds a bit to every symbol under it."""
    weights = sorted(np.unique(symbols, return_counts=True)[1].tolist())
    bits = 0
    while len(weights) > 1:
        merged = heapq.heappop(weights) + heapq.heappop(weights)
        heapq.heappush(weights, merged)
        bits += merged
    return bits


def stream_excess(decoded: Tensors) -> tuple[float, float]:
    """How far the cluster numbers and the gaps, code tables included, exceed bare per-tensor optima."""
    coded, optimal = np.zeros(2), np.zeros(2)
    for tensor in filter(np.any, decoded.values()):
        positions = np.flatnonzero(tensor)
        codebook, labels = np.unique(tensor.ravel()[positions], return_inverse=True)
        label_stream = write_stream(labels.astype(np.uint8), (codebook.size - 1).bit_length())
        coded += 8 * len(label_stream), 8 * len(write_positions(positions, tensor.size))
        optimal += optimal_huffman_bits(labels), optimal_huffman_bits(np.diff(positions, prepend=-1))
    labels_excess, gaps_excess = coded / optimal - 1
    return labels_excess, gaps_excess


def relative_error(tensors: Tensors, approximation: Tensors) -> float:
    lost = sum(np.square(tensors[name] - approximation[name], dtype=np.float64).sum() for name in tensors)
    return math.sqrt(lost / sum(np.square(tensor, dtype=np.float64).sum() for tensor in tensors.values()))


def best_ms(action: Callable[[], object]) -> float:
    return 1000 * min(timeit.repeat(action, number=1, repeat=REPEATS))


def measure(tensors: Tensors) -> dict[str, float]:
    raw = b"".join(tensor.tobytes() for tensor in tensors.values())
    payload = encode(tensors)
    decoded = decode(payload)
    with mock.patch.object(kmeans, "MAX_ITERATIONS", 100_000):
        converged = encode(tensors)
    labels_excess, gaps_excess = stream_excess(decoded)
    encode_ms = best_ms(lambda: encode(tensors))
    return {
        "ratio": len(raw) / len(payload),
        "labels_over_optimal": labels_excess,
        "gaps_over_optimal": gaps_excess,
        "encode_ms": encode_ms,
        "speedup_over_zlib": best_ms(lambda: zlib.compress(raw, 1)) / encode_ms,
        "decode_ms": best_ms(lambda: decode(payload)),
        "error": relative_error(tensors, decoded),
        "pruning_error": relative_error(tensors, {n: t * (decoded[n] != 0) for n, t in tensors.items()}),
        "converged_ratio": len(raw) / len(converged),
        "converged_error": relative_error(tensors, decode(converged)),
    }


def table(rows: list[dict[str, object]]) -> str:
    lines = [[title for title, _ in COLUMNS.values()], ["---"] * len(COLUMNS)]
    lines += [[form.format(row[key]) for key, (_, form) in COLUMNS.items()] for row in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.codec", description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        default=Path("../shared/data/cifar10-subset.npz"),
        help="CIFAR-10 as an .npz with x_train (uint8, N×32×32×3) and y_train (default: %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON, not a Markdown table")
    options = parser.parse_args()
    if not options.data.is_file():
        parser.error(f"no CIFAR-10 file at {options.data}; name one with --data")
    rows = [{"case": name, **measure(tensors)} for name, tensors in cases(options.data)]
    print(json.dumps(rows, indent=2) if options.json else table(rows))


if __name__ == "__main__":
    main()
