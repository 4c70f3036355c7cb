"""An INA219 on the device's supply. Its figures are only as right as the driver's idea of its shunt."""

from lowtide_agent import sysfs
from lowtide_agent.meters.sensor import Sensor, Unusable, reader

_DRIVERS_GUESS_MICROOHMS = 10_000


def sensors(shunt_ohms: float | None, address: str | None) -> list[Sensor]:
    names = sysfs.find("class/hwmon/*/name")
    chips = {
        (name.parent / "device").resolve().name: name.parent for name in names if sysfs.text(name) == "ina219"
    }
    if address and address not in chips:
        raise Unusable(f"There is no INA219 at {address}. Found: {', '.join(chips) or 'none'}.")
    if not chips:
        return []
    if not address and len(chips) > 1:
        raise Unusable(f"There are several INA219s. Give --meter the device's own: {' or '.join(chips)}.")
    chip = chips[address or next(iter(chips))]
    believed = sysfs.number(chip / "shunt_resistor") or _DRIVERS_GUESS_MICROOHMS
    if shunt_ohms is None and believed == _DRIVERS_GUESS_MICROOHMS:
        raise Unusable(
            "The INA219's shunt has not been set. Give its ohms: R100 on the board is --shunt 0.1."
        )
    correction = 1.0 if shunt_ohms is None else believed * 1e-6 / shunt_ohms
    power = chip / "power1_input"
    return [Sensor(name="INA219", anchor=power, read=reader(power, 1e-6 * correction))]
