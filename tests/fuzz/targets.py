"""Coverage-guided fuzzing of what reads others' bytes. Each may refuse its input, and do nothing worse.

Usage: python -m tests.fuzz.targets NAME FOLDER [libFuzzer's options, such as -max_total_time=600]
"""

import json
import sys
import warnings
import zlib
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np

with atheris.instrument_imports(include=["lowtide"]):
    from lowtide import codec, runfile
    from lowtide.audit import UNREMARKABLE, Audit
    from lowtide.engine.checks import check_update
    from lowtide.errors import LowtideError
    from lowtide.messages import Coding
    from lowtide.weights.buffers import write_buffers
    from lowtide.weights.changes import pack
    from lowtide.weights.model import Model
    from tests.engine.rig import hello

TENSORS = {
    "kernels": np.ones((16, 9, 3, 3), np.float32),
    "bias": np.ones(16, np.float16),
    "running_var": np.ones(4, np.float32),
    "count": np.array(8),
}
MODEL = Model.of(hello("a", TENSORS, buffers=["running_var", "count"]).task.layout.packing, TENSORS)


def payload_seeds():
    vector = np.random.default_rng(0).laplace(size=MODEL.packing.size).astype(np.float32)
    buffers = write_buffers(
        MODEL.packing, {"running_var": 2 * TENSORS["running_var"], "count": np.array(9)}, MODEL
    )
    for grouped in (False, True):
        for sparsity, clusters in ((0, 0), (0, 1), (0.5, 32), (0.97, 4)):
            coding = Coding(sparsity=sparsity, clusters=clusters, grouped=grouped)
            yield pack(MODEL.packing, coding, vector, buffers)[0][:-4]


def payload(body):
    """With a good checksum, as any sender can make."""
    content = body + zlib.crc32(body).to_bytes(4, "little")
    with suppress(LowtideError):
        norms = check_update(content, MODEL, spectral=b".l" in content)
        assert np.isfinite([norms.delta, *norms.buffers]).all()
    with suppress(LowtideError):
        codec.decode(content, most_bytes=10**6)


def audit(content):
    with suppress(ValueError):
        Audit.from_bytes(content, 256)


def run_file_seeds():
    yield from (path.read_bytes() for path in (Path(__file__).parents[2] / "examples").rglob("*.toml"))
    yield b'[task]\n[aggregation]\nclip="off"\n\x00run.start=2021-04-01T00:00+02:00\x00carbon.budget=1e3 kg'
    yield b"[task]\x00fleet={solar={cloud=0.1},profiles=['watts=1,gflops=2,mbit_s=3']}\x00run.deadline=3d"


def run_file(content):
    text, *overrides = content.decode(errors="replace").split("\x00")
    with suppress(LowtideError):
        settings = runfile.parse(text, Path("run.toml"), overrides)
        assert json.dumps(settings.record()) and settings.run.planned_rounds > 0


TARGETS = {
    "payload": (payload, payload_seeds),
    "audit": (audit, lambda: [UNREMARKABLE.to_bytes()]),
    "run-file": (run_file, run_file_seeds),
}

if __name__ == "__main__":
    (target, seeds), corpus = TARGETS[sys.argv[1]], Path(sys.argv[2])
    corpus.mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(seeds()):
        (corpus / f"seed-{index}").write_bytes(seed)
    warnings.simplefilter("error", RuntimeWarning)
    limits = ["-timeout=10", "-rss_limit_mb=600", f"-artifact_prefix={corpus}/"]
    atheris.Setup([sys.argv[0], str(corpus), *limits, *sys.argv[3:]], atheris.instrument_func(target))
    atheris.Fuzz()
