"""A Jetson's own monitors. Which rails make up the whole differs from module to module."""

from collections.abc import Callable
from pathlib import Path

from lowtide_agent import sysfs
from lowtide_agent.meters.sensor import Sensor, reader

# The first set that a module has is all that is summed. Its other rails are inside these.
_WHOLES = (
    {"VDD_IN"},  # Xavier NX, Orin Nano and Orin NX
    {"VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0"},  # AGX Orin
    {"GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"},  # AGX Xavier
)


def _sensor(anchor: Path, read: Callable[[], float]) -> list[Sensor]:
    return [Sensor(name="Jetson", anchor=anchor, read=read)]


def _rails() -> list[Sensor]:
    labels = {
        sysfs.text(path): path for path in sysfs.find("bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in?_label")
    }
    if not (whole := next((sorted(rails) for rails in _WHOLES if rails <= labels.keys()), None)):
        return []
    paths = [
        [labels[rail].with_name(f"{what}{labels[rail].name[2]}_input") for what in ("in", "curr")]
        for rail in whole
    ]
    pairs = [(reader(volts, 1e-3), reader(amps, 1e-3)) for volts, amps in paths]
    return _sensor(paths[0][0], lambda: sum(volts() * amps() for volts, amps in pairs))


def sensors() -> list[Sensor]:
    for name in sysfs.find("class/hwmon/*/name") if "Thor" in sysfs.board() else ():
        if sysfs.text(name) == "ina238":
            return _sensor(power := name.with_name("power1_input"), reader(power, 1e-6))
    for power in sysfs.find("bus/i2c/drivers/ina3221x/6-0040/iio:device*/in_power0_input"):  # the first Nano
        return _sensor(power, reader(power, 1e-3))
    return _rails()
