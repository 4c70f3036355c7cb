"""Hugging Face data sets, as local files with the real ones' columns and splits. The hub is never asked."""

import importlib.util
import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from lowtide import Site
from lowtide.errors import LowtideError
from lowtide.runfile import load
from lowtide.settings import Corruption
from lowtide.task import load_task
from lowtide.tasks.images import arrays, decoding, images
from lowtide.tasks.images.hub import Source
from lowtide.tasks.images.reading import read_hub
from tests.conftest import unavailable

EXAMPLES = Path(__file__).parents[2] / "examples/datasets"
TELEMETRY = ("HF_UPDATE_DOWNLOAD_COUNTS", "HF_HUB_DISABLE_TELEMETRY")


@pytest.fixture
def hf(tmp_path, monkeypatch):
    """The library, offline, with its caches and the working folder in `tmp_path`."""
    if not importlib.util.find_spec("datasets"):
        unavailable('needs pip install ".[datasets]"')
    monkeypatch.chdir(tmp_path)
    settings = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hf")}
    for variable, value in (settings | dict(zip(TELEMETRY, "01", strict=True))).items():
        monkeypatch.setenv(variable, value)
    import datasets

    # The variables count only at the first import.
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "hf/datasets")
    monkeypatch.setattr(datasets.config, "DOWNLOADED_DATASETS_PATH", tmp_path / "hf/downloads")
    return datasets


def flat(shades, side=8, modes=("RGB",)):
    return [
        Image.new("L", (side, side), int(shade)).convert(modes[row % len(modes)])
        for row, shade in enumerate(shades)
    ]


def write(hf, folder, split, classes=None, **columns):
    """One split as a parquet file. `classes` gives the number of names in each ClassLabel column."""
    table = hf.Dataset.from_dict(columns)
    for column, count in (classes or {}).items():
        table = table.cast_column(column, hf.ClassLabel(names=[f"c{number}" for number in range(count)]))
    table.to_parquet(f"{folder}/{split}-00000-of-00001.parquet")


def small(hf, split="train", labels=(0, 1) * 10, folder="set", **columns):
    columns = {"image": flat(range(len(labels))), "label": list(labels)} | columns
    write(hf, folder, split, {"label": 3}, **columns)


def cifar10(hf):
    for split in ("train", "test"):
        columns = {"img": flat(range(20), 32), "label": [*range(10)] * 2}
        write(hf, "uoft-cs/cifar10/plain_text", split, {"label": 10}, **columns)


def cifar100(hf):
    for split in ("train", "test"):
        columns = {"img": flat(range(20), 32), "fine_label": range(20), "coarse_label": [1] * 20}
        write(hf, "uoft-cs/cifar100/cifar100", split, {"fine_label": 100, "coarse_label": 20}, **columns)


def tiny_imagenet(hf):
    for split in ("train", "valid"):
        columns = {"image": flat(range(20), 64, ("L", "RGB")), "label": range(20)}
        write(hf, "zh-plus/tiny-imagenet/data", split, {"label": 200}, **columns)


def femnist(hf):
    """Twelve writers, each with a shade of its own."""
    writers = np.arange(240) % 12
    write(
        hf, "flwrlabs/femnist/data", "train", {"character": 62},
        image=flat(writers, 28, ("L",)), writer_id=[f"f{writer:04}_14" for writer in writers],
        hsf_id=writers % 8, character=np.arange(240) % 62,
    )  # fmt: skip


def example(name):
    """The task of a run file as it is. A local folder with the hub's name for it is read first."""
    return load_task(load(Path(shutil.copy(EXAMPLES / f"{name}.toml", ".")).absolute()))


@pytest.mark.parametrize(
    ("name", "make", "shape", "heldout", "classes"),
    [
        ("cifar10", cifar10, (20, 32, 32, 3), 20, 10),
        ("cifar100", cifar100, (20, 32, 32, 3), 20, 100),
        ("tiny-imagenet", tiny_imagenet, (20, 64, 64, 3), 20, 200),
        ("femnist", femnist, (217, 28, 28, 1), 23, 62),
    ],
)
def test_each_run_file_reads_its_data_set(hf, name, make, shape, heldout, classes):
    make(hf)
    task = example(name)
    train, test = task.data(Site(name="alone"))
    assert (train.tensors[0].shape, len(test), len(task.labels)) == (shape, heldout, classes)
    assert task.forward(task.model(), train[:2])[0].shape == (2, classes)


def test_femnist_gives_each_client_whole_writers_and_is_still_corrupted(hf):
    femnist(hf)
    task = example("femnist")
    shares = [task.data(Site(name="c", index=index, count=4)) for index in range(4)]
    writers = [[set(part.tensors[0].unique().tolist()) for part in share] for share in shares]
    assert sorted(writer for train, _ in writers for writer in train) == list(range(12))
    assert all(heldout and heldout <= train for train, heldout in writers)
    train, heldout = task.data(Site(name="c", count=4, corruption=Corruption(kind="shift", level=1)))
    assert (train.tensors[1] != shares[0][0].tensors[1]).all()
    assert torch.equal(heldout.tensors[1], shares[0][1].tensors[1])


def test_unlabelled_rows_and_splits_are_passed_over(hf):
    small(hf, labels=[0, -1, 1, None, 2])
    small(hf, "test", [-1] * 4)
    small(hf, "validation", [2, 1])
    found = read_hub(Source(name="set"))
    assert (found.train[0][:, 0, 0, 0].tolist(), found.train[1].tolist()) == ([0, 2, 4], [0, 1, 2])
    assert found.test[1].tolist() == [2, 1]


def test_one_colour_picture_anywhere_makes_all_colour(hf):
    small(hf, labels=[0, 1], image=flat([7, 9], modes=("L",)))
    small(hf, "test", [0], image=[Image.new("RGB", (8, 8), (204, 0, 0)).convert("P")])
    found = read_hub(Source(name="set"))
    assert found.train[0][:, 0, 0].tolist() == [[7] * 3, [9] * 3]
    assert found.test[0][0, 0, 0].tolist() == [204, 0, 0]


def test_pictures_of_several_sizes_need_a_size(hf):
    small(hf, labels=[0, 1], image=flat([1], 8) + flat([2], 9))
    with pytest.raises(LowtideError, match=r"both \(8, 8\) and \(9, 9\) pixels. Set task.size"):
        images(data="hf:set")
    for size in (4, 6):
        assert read_hub(Source(name="set"), size=size).train[0].shape == (2, size, size, 3)


def test_labels_may_be_names_or_numbers_and_classes_renumbers_them(hf):
    small(hf, labels=[0, 1], animal=["dog", "cat"], legs=[4, 2])

    def read(column, classes=None):
        found = read_hub(Source(name="set", label_column=column), classes)
        return found.train[1].tolist(), found.names, found.classes

    assert read("animal") == ([1, 0], ["cat", "dog"], 2)
    assert read("legs") == ([4, 2], [], 5)
    assert read("label", ["c1", "other", "c0"]) == ([2, 0], ["c1", "other", "c0"], 3)


def test_a_config_is_chosen_by_name(hf):
    small(hf, labels=[0, 1], folder="set/a")
    small(hf, labels=[2, 0, 1], folder="set/b")
    configs = "".join(f"- config_name: {name}\n  data_files: {name}/*\n" for name in "ab")
    Path("set/README.md").write_text(f"---\nconfigs:\n{configs}---\n")
    assert len(images(data="hf:set", config="b").data(Site(name="alone"))[0]) == 3
    with pytest.raises(LowtideError, match=r"(?i)config.*\['a', 'b'\]"):
        images(data="hf:set")


def test_a_folder_of_picture_files_with_a_table(hf):
    Path("set").mkdir()
    for shade, picture in enumerate(flat(range(2))):
        picture.save(f"set/{shade}.png")
    Path("set/metadata.csv").write_text("file_name,kind\n0.png,tin\n1.png,glass\n")
    x, y = read_hub(Source(name="./set", label_column="kind")).train
    assert (x[:, 0, 0, 0].tolist(), y.tolist()) == ([0, 1], [1, 0])


def test_readers_that_start_together_decode_once_and_changed_files_are_read_anew(hf, monkeypatch):
    small(hf)
    decode, calls, together = decoding._decode, [], threading.Barrier(3)
    cache_file = decoding._cache_file
    monkeypatch.setattr(decoding, "_decode", lambda *arguments: calls.append(1) or decode(*arguments))
    hf.load_dataset("set")
    with monkeypatch.context() as patch, ThreadPoolExecutor(3) as pool:
        patch.setattr(decoding, "_cache_file", lambda *given: (cache_file(*given), together.wait(30))[0])
        found = list(pool.map(read_hub, [Source(name="set")] * 3))
    assert len(calls) == 1 and all(np.array_equal(one.train[0], found[0].train[0]) for one in found)
    small(hf, image=flat([200] * 20))
    assert (read_hub(Source(name="set")).train[0] == 200).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"image_column": None},
            "2 columns are of the type Image. Set task.image_column to one of: image, m",
        ),
        ({"image_column": "img"}, "task.image_column: there is no column 'img'. Did you mean 'image'"),
        ({"image_column": "label"}, "'label' does not hold pictures"),
        ({"label_column": "mask"}, "task.label_column: the column 'mask' does not hold one number or name"),
        ({"label_column": "weight"}, "labels must be whole numbers"),
        ({"split_by": "writers"}, "task.split_by: there is no column 'writers'. Did you mean 'writer'"),
        ({"split_by": "writer"}, "some rows have no writer"),
        ({"image_column": "mask"}, "a labelled row of the train split has no mask"),
        ({"classes": ["c0", "c2"]}, "task.classes lacks 'c1'"),
        ({"data": "hf:nobody/nothing"}, "loading hf:nobody/nothing.*Offline"),
        ({"data": "hf:./sets"}, "there is no folder .*/sets"),
        ({"data": "hf:"}, "name a data set"),
        ({"data": "bundled"}, 'task.image_column applies only to data = "hf:NAME"'),
    ],
)
def test_wrong_options_are_explained(hf, options, message):
    small(hf, labels=[0, 1], mask=[*flat([0]), None], writer=["a", None], weight=[0.5, 1.5])
    with pytest.raises(LowtideError, match=message):
        images(**{"data": "hf:set", "image_column": "image"} | options)


def test_unusable_data_is_explained(hf, monkeypatch):
    small(hf, "test", folder="untrained")
    small(hf, labels=[-1, -1], folder="unlabelled")
    write(hf, "untyped", "train", image=flat([0, 1]), kind=[0, 1])
    damaged = hf.Dataset.from_dict({"image": [{"bytes": b"junk", "path": None}], "label": ["a"]})
    damaged.cast_column("image", hf.Image()).class_encode_column("label").to_parquet("damaged/train.parquet")
    small(hf, folder="large")
    monkeypatch.setattr(arrays, "MOST_BYTES", 2000)
    for folder, message in {
        "untrained": "no train split, only test",
        "unlabelled": "no row of the train split has a label",
        "untyped": "Set task.label_column to one of: image, kind",
        "damaged": "Decoding the column 'image' of the train split",
        "large": "at most 16 GiB",
    }.items():
        with pytest.raises(LowtideError, match=message):
            images(data=f"hf:{folder}")


def test_without_the_extra_the_error_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "datasets", None)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with pytest.raises(LowtideError, match=r'pip install "\.\[datasets\]"'):
        images(data="hf:uoft-cs/cifar10")
    assert [os.environ[variable] for variable in TELEMETRY] == ["0", "1"]
    os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "1"
    with pytest.raises(LowtideError):
        images(data="hf:uoft-cs/cifar10")
    assert os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] == "1"


def dealt(train, heldout, count, seed=0):
    """Each site's groups, as (training, held-out) lists."""
    parts = [(groups, np.zeros(len(groups), int)) for groups in (train, heldout)]
    sites = (Site(name="c", index=index, count=count, seed=seed) for index in range(count))
    return [[x.tolist() for x, _ in site.share(*parts, groups=(train, heldout))] for site in sites]


@pytest.mark.parametrize("dtype", [int, str, object])
def test_groups_are_dealt_whole_evenly_and_by_seed(dtype):
    train, heldout = (np.arange(200) % 20).astype(dtype), np.arange(24).astype(dtype)
    shares = dealt(train, heldout, 4)
    assert [(len(x), len(set(x)), len(held)) for x, held in shares] == [(50, 5, 6)] * 4
    assert all(set(x) < set(held) for x, held in shares)
    assert dealt(train, heldout, 4, seed=1) != shares == dealt(train, heldout, 4)


def test_small_groups_are_joined_and_too_few_are_refused():
    groups = ["a", "b", "c", "c", "c", "d", "d"]
    for seed in range(10):
        assert sorted(len(x) for x, _ in dealt(groups, [], 3, seed)) == [2, 2, 3]
    with pytest.raises(LowtideError, match="4 groups are too few for 4 clients"):
        dealt(groups, [], 4)
    with pytest.raises(LowtideError, match="one group for each of 2 training and 1 held-out"):
        Site(name="c", count=2).share(([1, 2], [0, 1]), ([3], [0]), groups=(["a"], ["a"]))
