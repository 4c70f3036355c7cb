"""The file that `run.initial_model` names."""

from collections.abc import Iterator
from contextlib import contextmanager

from lowtide.engine import Refused
from lowtide.errors import LowtideError
from lowtide.settings import Settings
from lowtide.tensors import Tensors, from_safetensors


@contextmanager
def blamed(settings: Settings) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if not settings.run.initial_model:
            raise
        raise LowtideError(
            f"Cannot start from run.initial_model, {settings.run.initial_model}: {error}. "
            "Name a safetensors file of this task's model."
        ) from None


def read(settings: Settings) -> Tensors | None:
    name = settings.run.initial_model
    with blamed(settings):
        try:
            if name and name.lower().endswith((".pt", ".pth", ".bin", ".ckpt")):
                raise ValueError(
                    "a pickle can run code. Save it with safetensors.torch.save_model(model, FILE)"
                )
            return from_safetensors((settings.base / name).read_bytes()) if name else None
        except (ValueError, OSError) as error:
            raise Refused(str(error)) from None
