"""The built-in task: image classification from an .npz file, IDX files, class folders or Hugging Face."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.utils.data import TensorDataset

from lowtide.errors import LowtideError, suggest
from lowtide.site import Site
from lowtide.task import Task
from lowtide.tasks.images import hub
from lowtide.tasks.images.models import MODELS
from lowtide.tasks.images.reading import Images, read_hub, read_images

BUNDLED = Path(__file__).parents[2] / "data" / "fashion-mnist.npz"
SITE = "{site}"


def _data(images: Images, site: Site) -> tuple[TensorDataset, ...]:
    parts = site.share(images.train, images.test, groups=images.groups)
    return tuple(TensorDataset(torch.from_numpy(x), torch.from_numpy(y)) for x, y in parts)


def _own_data(read: Callable[[str], Images], data: str, site: Site) -> tuple[TensorDataset, ...]:
    if site.corruption:
        raise LowtideError(f"fleet.corrupt needs pooled data, and task.data has {SITE}.")
    return _data(read(data.replace(SITE, site.name)), Site(name=site.name))


def _forward(model: torch.nn.Module, batch: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    # Pixels stay bytes until here, a quarter of the memory.
    pixels, labels = batch
    return model(pixels.permute(0, 3, 1, 2) / 255), labels


def _read(data: str, classes: int | list[str] | None, size: int | None, **hub_options: str | None) -> Images:
    if data.startswith(hub.PREFIX):
        return read_hub(hub.Source(name=data.removeprefix(hub.PREFIX), **hub_options), classes, size)
    if given := [key for key, value in hub_options.items() if value]:
        raise LowtideError(f'task.{given[0]} applies only to data = "{hub.PREFIX}NAME".')
    return read_images(BUNDLED if data == "bundled" else Path(data).expanduser().absolute(), classes, size)


def images(
    *,
    data: str = "bundled",
    model: str = "small-cnn",
    classes: Annotated[int, Field(ge=2, le=100_000)] | list[str] | None = None,
    size: Annotated[int, Field(ge=1, le=1024)] | None = None,
    config: str | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    split_by: str | None = None,
) -> Task:
    """`classes` is for sites that lack some: their number, or for class folders their names.

    The last four options are for `data = "hf:NAME"`.
    """
    if model.lower() not in MODELS:
        raise LowtideError(f"task.model: there is no model {model!r}. {suggest(model, MODELS)}")
    columns = {"image_column": image_column, "label_column": label_column, "split_by": split_by}

    def read(place: str) -> Images:
        return _read(place, classes, size, config=config, **columns)

    build = MODELS[model.lower()]
    if SITE not in data:
        found = read(data)
        own = partial(build, found.train[0].shape[-1], found.classes)
        return Task(model=own, data=partial(_data, found), forward=_forward, labels=found.names)
    if not isinstance(classes, list):
        raise LowtideError(f"With {SITE} in task.data, list the class folders' names in task.classes.")
    return Task(
        model=partial(build, 3, len(classes)),
        data=partial(_own_data, read, data),
        forward=_forward,
        labels=[name.lower() for name in classes],
    )
