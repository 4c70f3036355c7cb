"""`auto` screening on real models: audits taken by workers, and judged together."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from lowtide import Task
from lowtide.audit import UNREMARKABLE, Audit, as_points, by_class, largest_audit
from lowtide.messages import Job
from lowtide.screening.auto import Auto
from lowtide.settings import Corruption
from lowtide.tasks.images import images
from lowtide.weights.model import Model
from lowtide.worker import weights
from lowtide.worker.outbox import nothing
from tests.worker.test_worker import worker


def job(kind, **about):
    return Job(id=1, kind=kind, round=1, client="a", seed=0, batch_size=32, **about)


def trained(task, steps):
    """A model that has had `steps` on the data of an honest site."""
    one = worker(task)
    one.run(job("train", steps=steps), one.model().snapshot.copy, nothing)
    layout = one.hello.task.layout
    return Model.of(layout.packing, weights.read(one._trainer.module, layout)).snapshot.copy


def excluded(task, snapshot, sites):
    audits = {}
    for index, site in enumerate(sites):
        one = worker(task, str(index), index=index, **site)
        samples = min(256, one.hello.client.samples)
        payload = one.run(job("audit", audit_samples=samples), snapshot, nothing).payload
        assert len(payload) <= largest_audit(one.hello.client.logits) < 3 * len(payload)
        audits[index] = Audit.from_bytes(payload, samples)
    verdicts = Auto().review({str(index): audit for index, audit in audits.items()}, set(), {})
    assert len(verdicts) == len(sites)
    return {int(name): verdict.reason for name, verdict in verdicts.items() if not verdict.keep}


def test_a_model_that_has_learned_too_little_judges_no_one():
    audits = dict.fromkeys("abcdef", replace(UNREMARKABLE, mismatched_loss=UNREMARKABLE.loss + 0.001))
    verdicts = Auto().review(audits, {"f"}, {})
    assert [*verdicts] == [*"abcdef"] and all("too little" in one.reason for one in verdicts.values())


@pytest.fixture(scope="module")
def fashion():
    task = images()
    return task, trained(task, 30)


@pytest.mark.parametrize("alpha", [10, 0.5])
@pytest.mark.parametrize(
    ("kind", "level", "reason"),
    [("gaussian", 1, "mostly noise"), ("labels", 0.5, "labels fit"), ("shift", 1, "like another class")],
)
def test_each_corruption_is_found_and_named(fashion, alpha, kind, level, reason):
    fault = Corruption(kind=kind, level=level)
    sites = [{"count": 15, "alpha": alpha, "corruption": fault if n < 3 else None} for n in range(15)]
    found = excluded(*fashion, sites)
    assert sorted(found) == [0, 1, 2] and reason in " ".join(found.values())


@pytest.mark.parametrize("alpha", [10, 0.5, 0.1])
def test_a_clean_fleet_loses_nobody(fashion, alpha):
    assert excluded(*fashion, [{"count": 20, "alpha": alpha}] * 20) == {}


def generator(site):
    return torch.Generator().manual_seed(site.index)


# The PyTorch of a Pi or a Jetson still has TorchScript.
BUILDS = [lambda model: model, *([torch.jit.script] if hasattr(torch.jit, "script") else [])]


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("build", BUILDS)
def test_a_regression_loses_shuffled_and_stuck_targets_but_keeps_large_ones(build):
    def data(site):
        x = torch.randn(300, 4, generator=generator(site)) * (4 if site.index == 2 else 1)
        y = x.sum(1, keepdim=True) * (1 + 0.2 * torch.randn(300, 1, generator=generator(site)))
        return TensorDataset(x, {1: y.flip(0), 5: 0 * y}.get(site.index, y))

    task = Task(model=lambda: build(nn.Linear(4, 1)), data=data, loss=nn.MSELoss(reduction="none"))
    assert list(excluded(task, trained(task, 60), [{}] * 8)) == [1, 5]


def test_a_language_model_loses_gibberish():
    def data(site):
        steps = torch.randint(1, 3 if site.index != 4 else 20, (200, 13), generator=generator(site))
        text = (steps.cumsum(1) + torch.randint(20, (200, 1), generator=generator(site))) % 20
        return TensorDataset(text[:, :-1], text[:, 1:])

    task = Task(
        model=lambda: nn.Sequential(nn.Embedding(20, 16), nn.Linear(16, 20)),
        data=data,
        loss=lambda output, target: nn.functional.cross_entropy(output.mT, target, reduction="none"),
    )
    assert list(excluded(task, trained(task, 60), [{}] * 8)) == [4]


def flipping(flipped):
    def data(site):
        x = torch.randn(200, 4, generator=generator(site))
        return TensorDataset(x, ((x[:, :1] > 0) ^ (site.index in flipped)).float())

    return Task(model=lambda: nn.Linear(4, 1), data=data, loss=nn.BCEWithLogitsLoss())


def test_a_single_logit_is_judged_as_two_classes():
    task = flipping({3})
    assert list(excluded(task, trained(task, 30), [{}] * 6)) == [3]


def test_a_fleet_split_in_half_is_left_alone():
    task = flipping({1, 3, 5})
    assert excluded(task, trained(task, 30), [{}] * 6) == {}


@pytest.mark.parametrize(("logits", "shape"), [(200, (64, 16)), (16, (64, 16)), (8, (8, 8))])
def test_an_audit_leaves_out_tiny_classes_and_has_a_bounded_size(logits, shape):
    labels = np.array([*range(1, 200)] * 3 + [0, 0])
    parts = by_class(as_points(np.random.default_rng(0).normal(size=(len(labels), logits))), labels)
    assert 0 not in parts["classes"] and parts["centres"].shape == shape
    audit = Audit(loss=1, loss_error=1, mismatched_loss=1, roughness=1, **parts)
    assert len(audit.to_bytes()) <= largest_audit(logits)


def test_an_ignored_label_takes_no_real_class_s_place():
    labels = np.repeat([-100, 0, 1], [50, 30, 20])
    assert by_class(np.ones((100, 2)), labels)["classes"].tolist() == [0, 1]
