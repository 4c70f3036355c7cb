"""A sample stays on its side of the split as a site's data changes."""

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset, TensorDataset

from lowtide import Site, Task
from lowtide.worker.batches import load_site


class Files(Dataset):
    def __init__(self, numbers):
        self.samples = [(f"/somewhere/{number}.png", 0) for number in numbers]

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, row):
        raise AssertionError("no picture need be opened")


class Augmented(Dataset):
    def __init__(self, numbers):
        self._count = len(numbers)

    def __len__(self):
        return self._count

    def __getitem__(self, row):
        return torch.rand(3), 0


KINDS = {
    "tensors": lambda numbers: TensorDataset(torch.tensor(numbers), torch.rand(len(numbers))),
    "pairs": lambda numbers: [(np.float32([number]), np.random.rand()) for number in numbers],
    "dicts": lambda numbers: [{"text": f"line {number}", "label": np.random.rand()} for number in numbers],
    "files": Files,
}


def held_out(build, numbers):
    train, heldout = load_site(Task(model=None, data=lambda _: build(numbers)), Site(name="a"))
    assert sorted([*train.rows, *heldout.rows]) == list(range(len(numbers)))
    return {numbers[row] for row in heldout.rows}


@pytest.mark.parametrize("kind", KINDS)
def test_through_additions_removals_reordering_and_new_labels(kind):
    before = held_out(KINDS[kind], list(range(2000)))
    after = held_out(KINDS[kind], np.random.default_rng(0).permutation(range(500, 3000)).tolist())
    assert 160 < len(before) < 240 and {n for n in before if n >= 500} == {n for n in after if n < 2000}


def test_flattened_pixels_are_known_by_their_content():
    pixels = torch.randint(256, (2000, 64), generator=torch.Generator().manual_seed(0)) / 255
    before, after = (held_out(lambda rows: TensorDataset(pixels[rows]), [*range(n, 2000)]) for n in (0, 1))
    assert before - {0} == after


def scaled(by):
    readings = 7 + torch.randn(2000, 3, generator=torch.Generator().manual_seed(0))
    return lambda numbers: TensorDataset(by(readings[numbers]))


def test_copies_stay_together_and_a_small_site_holds_one_out():
    copies = [number // 3 for number in range(900)]
    train, _ = load_site(Task(model=None, data=lambda _: KINDS["tensors"](copies)), Site(name="a"))
    assert not held_out(KINDS["tensors"], copies) & {copies[row] for row in train.rows}
    assert all(held_out(KINDS["tensors"], [*range(first, first + 6)]) for first in range(30))


@pytest.mark.parametrize(
    "build",
    [
        Augmented,
        lambda numbers: TensorDataset(torch.zeros(len(numbers), 2)),
        scaled(lambda x: (x - x.mean(0)) / x.std(0)),
        scaled(lambda x: (x - x.mean()) / x.std()),
        scaled(lambda x: (x - x.amin(0)) / (x.amax(0) - x.amin(0))),
    ],
)
def test_samples_that_cannot_be_told_apart_keep_their_side_as_more_are_appended(build):
    before, after = held_out(build, range(1000)), held_out(build, range(2000))
    assert 70 < len(before) < 130 and before == {number for number in after if number < 1000}
