"""Low-rank adapters on a frozen bfloat16 base."""

import pytest
import torch
from torch import nn
from torch.utils.data import random_split

from lowtide import Task
from tests.engine.rig import running, w
from tests.worker.test_worker import DEVICES, blobs, train


class Adapted(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.base = nn.Linear(inputs, outputs).requires_grad_(False)
        self.down, self.up = nn.Linear(inputs, 2, bias=False), nn.Linear(2, outputs, bias=False)
        nn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.base(x) + self.up(self.down(x))


def model():
    return nn.Sequential(Adapted(6, 400), nn.ReLU(), Adapted(400, 400), nn.ReLU(), Adapted(400, 2)).bfloat16()


@pytest.mark.parametrize("device", DEVICES)
def test_only_the_adapters_are_moved_stored_and_exported(tmp_path, device):
    task = Task(
        model=model,
        data=lambda site: random_split(blobs(site, 190), [90, 100]),
        forward=lambda module, batch: (module(batch[0].bfloat16()), batch[1]),
        optimizer=lambda parameters: torch.optim.Adam(parameters, 0.01),
    )
    screening = {"method": "gradient-norm", "probe_samples": 4}
    summary, state = train(tmp_path, task, rounds=4, device=device, screening=screening)
    assert {name.split(".")[1] for name in state} == {"down", "up"}
    assert {tensor.dtype for tensor in state.values()} == {torch.bfloat16}
    assert summary.accuracy > 0.85 and all(0 < client.probe_score < 1e6 for client in summary.clients)
    base_bytes, adapter_bytes = 2 * 400 * 400, sum(tensor.nbytes for tensor in state.values())
    stored = sum(path.stat().st_size for path in (tmp_path / "out/state").rglob("*") if path.is_file())
    # These clients keep no model, so each of their 12 jobs takes a snapshot.
    assert summary.bytes_down == 12 * adapter_bytes > summary.bytes_up and stored < base_bytes


def test_a_probe_is_capped_in_samples_however_large_the_site(tmp_path):
    with running(tmp_path, w(0), {"huge": 10**9, "tiny": 10}, screening={"method": "gradient-norm"}) as rig:
        huge, tiny = map(rig.jobs().get, ("huge", "tiny"))
    assert (huge.kind, huge.steps * huge.batch_size, huge.probe_samples) == ("probe", 8192, 128)
    assert (tiny.steps, tiny.probe_samples) == (2, 10)
