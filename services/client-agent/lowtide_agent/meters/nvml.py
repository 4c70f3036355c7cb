"""An NVIDIA GPU's own count of its energy or, before Volta, its power."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from lowtide_agent import sysfs
from lowtide_agent.meters.sensor import Counter, Sensor, Unusable


def sensors(uuid: str) -> list[Sensor]:
    """By its UUID, since CUDA and NVML number GPUs differently."""
    try:
        import pynvml
    except ImportError:
        raise Unusable("A GPU's energy is read through NVML. Run `pip install nvidia-ml-py`.") from None

    def ask(question: Callable[[Any], int]) -> float:
        try:
            return question(gpu) / 1000
        except pynvml.NVMLError as error:
            raise OSError(str(error)) from None

    try:
        pynvml.nvmlInit()
        gpu = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        anchor = sysfs.root().parent / f"dev/nvidia{pynvml.nvmlDeviceGetMinorNumber(gpu)}"
    except pynvml.NVMLError as error:
        raise Unusable(f"NVML cannot find the GPU ({error}). Check that `nvidia-smi` works.") from None
    for kind, question in (
        (Counter, pynvml.nvmlDeviceGetTotalEnergyConsumption),
        (Sensor, pynvml.nvmlDeviceGetPowerUsage),
    ):
        with suppress(OSError):
            ask(question)
            return [kind(name="NVML", anchor=anchor, read=partial(ask, question))]
    raise Unusable("This GPU reports neither its energy nor its power. Declare its draw with --profile.")
