"""What Lowtide asks of a device: time to start, an agent's memory and idle CPU, and compression's compute.

Usage: python -m benchmarks.footprint. Linux only.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import psutil

from benchmarks.methods.bench import table
from benchmarks.overhead.rig import ROOT, join_string, peak_mib, started

LOWTIDE = Path(sys.executable).with_name("lowtide")
IDLE_S = 35  # Long enough for a heartbeat.
TASKS = {
    "small-cnn": 'model = "small-cnn"',
    "small-resnet": 'model = "small-resnet"',
    "10M parameters": f'entry = "{ROOT}/benchmarks/wide_task.py:task"',
}
# Each task's model, data and training in plain PyTorch, with none of Lowtide imported.
PLAIN = """
import runpy, sys, numpy, torch
from torch import nn
torch.set_num_threads(1)
if sys.argv[1] == "10M parameters":
    model = nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(10)))
    batches = [(torch.randn(9, 1024), torch.ones(9).long())] * 3
else:
    model = runpy.run_path("src/lowtide/tasks/images/models.py")["MODELS"][sys.argv[1]](1, 10)
    data = dict(numpy.load("src/lowtide/data/fashion-mnist.npz"))
    x, y = torch.from_numpy(data["x_train"])[:600, :, :, None], torch.from_numpy(data["y_train"])[:600].long()
    batches = ((part.permute(0, 3, 1, 2) / 255, labels) for part, labels in zip(x.split(32), y.split(32)))
optimizer = torch.optim.SGD(model.parameters(), 0.02, 0.9)
for inputs, labels in batches:
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(inputs), labels).backward()
    optimizer.step()
print(int(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0]) / 1024)
"""


def _start_s(*arguments: str) -> str:
    def run() -> None:
        subprocess.run([LOWTIDE, *arguments], check=True, stdout=subprocess.DEVNULL)

    return f"{statistics.median(timeit.repeat(run, number=1, repeat=11)):.2f} s"


def _agent(name: str, folder: Path, *, idle: bool) -> list[str]:
    """One agent does four rounds, and then its coordinator waits for another."""
    run_file, state = folder / "run.toml", f"--state={folder}/state"
    run_file.write_text(
        f'[task]\n{TASKS[name]}\n[carbon]\nsource = "bundled"\n[run]\nmin_clients = {1 + idle}'
    )
    server = LOWTIDE, "coordinator", run_file, f"--out={folder}/out", state, "--listen=0", "--http=0"
    client = (
        LOWTIDE,
        "agent",
        run_file,
        "--region=CAISO_PGE",
        "--index=0",
        f"--state={folder}/agent",
        "--join",
    )
    with (
        started(*server, piped=True),
        started(*client, join_string(folder / "state", 1), piped=True) as agent,
    ):
        process = psutil.Process(agent.pid)
        next(line for line in agent.stderr if line.startswith("Joined" if idle else "Round 4,"))
        if not idle:
            return [f"{peak_mib(process):.0f}"]
        before_s = sum(process.cpu_times()[:2])
        time.sleep(IDLE_S)
        busy = (sum(process.cpu_times()[:2]) - before_s) / IDLE_S
        return [_start_s("--help"), _start_s("status", state), f"{busy:.2%} of a core"]


def _compute() -> list[str]:
    """A job of 400 images: its own time, against catching up on three broadcasts and coding the update."""
    import numpy as np
    import torch

    from lowtide.compression import Codings
    from lowtide.settings import CompressionSection
    from lowtide.tasks.images.models import MODELS
    from lowtide.weights.changes import pack
    from lowtide.weights.model import Model
    from lowtide.worker import weights
    from lowtide.worker.outbox import nothing
    from lowtide.worker.updates import encode_update

    torch.set_num_threads(1)
    rows = []
    for name, build in MODELS.items():
        module = build(3, 10)
        layout, optimizer = weights.layout_of(module), torch.optim.SGD(module.parameters(), 0.02, 0.9)
        before = Model.of(layout.packing, weights.read(module, layout))
        codings, began_s = Codings(CompressionSection(), layout.packing), time.perf_counter()
        for images in torch.rand(400, 32, 32, 3).permute(0, 3, 1, 2).split(32):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(module(images), torch.randint(10, (len(images),))).backward()
            optimizer.step()
        training_s, after = time.perf_counter() - began_s, weights.read(module, layout)
        _, left_out = encode_update(layout.packing, codings.up(1), before.snapshot.view, after, nothing)
        broadcast, _ = pack(layout.packing, codings.down, left_out.view(np.float32), b"")
        began_s = time.perf_counter()
        for _ in range(3):
            before.apply(broadcast)
        before.digest()
        encode_update(layout.packing, codings.up(1), before.snapshot.view, after, left_out.view)
        coding_s = time.perf_counter() - began_s
        rows.append(
            [name, f"{1e3 * training_s:.0f} ms", f"{1e3 * coding_s:.1f} ms", f"{coding_s / training_s:.1%}"]
        )
    return rows


def main() -> None:
    rows = []
    for name in TASKS:
        plain = subprocess.run([sys.executable, "-c", PLAIN, name], cwd=ROOT, capture_output=True, check=True)
        with tempfile.TemporaryDirectory() as folder:
            plain_mib, agent_mib = float(plain.stdout), float(_agent(name, Path(folder), idle=False)[0])
        rows.append([name, *(f"{mib:.0f} MiB" for mib in (plain_mib, agent_mib, agent_mib - plain_mib))])
    table(["Task", "Plain PyTorch", "Agent", "Added"], rows)
    with tempfile.TemporaryDirectory() as folder:
        table(["`--help`", "`status`", "An idle agent"], [_agent("small-cnn", Path(folder), idle=True)])
    table(["Model", "Training", "Compression", "Added"], _compute())


if __name__ == "__main__":
    main()
