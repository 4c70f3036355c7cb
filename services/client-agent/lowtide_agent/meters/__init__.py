"""Finds the sensors that between them see the most of what this device draws, and nothing twice."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from lowtide_agent.meters import ina219, jetson, nvml, pi5, rapl
from lowtide_agent.meters.sensor import Sensor, Unusable


@dataclass
class Meter:
    sensors: list[Sensor] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # with those that are there but cannot be used

    @property
    def name(self) -> str:
        return " and ".join(dict.fromkeys(sensor.name for sensor in self.sensors))

    def add(self, find: Callable[[], list[Sensor]]) -> bool:
        try:
            found = find()
            for sensor in found:
                sensor.read()
        except Unusable as problem:
            self.problems.append(str(problem))
        except (OSError, ValueError) as error:
            self.problems.append(f"A power sensor gives no figure ({error}). Check its driver and wiring.")
        else:
            self.sensors += found
            return bool(found)
        return False


def find_meter(*, gpu_uuid: str | None, shunt_ohms: float | None = None, address: str | None = None) -> Meter:
    meter = Meter()
    whole_device: list[Callable[[], list[Sensor]]] = [
        partial(ina219.sensors, shunt_ohms, address),
        jetson.sensors,
        pi5.sensors,
    ]
    # Without the GPU that does the work, the processor's figure alone would be far too low.
    if not any(map(meter.add, whole_device)) and (not gpu_uuid or meter.add(partial(nvml.sensors, gpu_uuid))):
        meter.add(rapl.sensors)
    return meter
