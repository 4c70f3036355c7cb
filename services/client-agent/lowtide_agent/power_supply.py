"""The batteries that Linux knows of. Any of their files may be missing."""

from pathlib import Path
from typing import NamedTuple

from lowtide_agent import sysfs


class Charge(NamedTuple):
    level: float  # from 0 to 1
    capacity_wh: float | None


def _supplies(*types: str) -> list[Path]:
    """Not USB-C ports, empty bays, or a mouse's battery."""
    return [
        supply
        for supply in sysfs.find("class/power_supply/*")
        if sysfs.text(supply / "type") in types
        and not supply.name.startswith("ucsi-")
        and sysfs.text(supply / "scope") != "Device"
        and sysfs.text(supply / "present") != "0"
    ]


def _first(supply: Path, *names: str) -> float | None:
    return next((value for name in names if (value := sysfs.number(supply / name))), None)


def _charge(supply: Path) -> Charge | None:
    volts = (_first(supply, "voltage_min_design", "voltage_now") or 0) * 1e-6
    percent, capacity_wh = sysfs.number(supply / "capacity"), None
    for kind, wh_each in (("energy", 1e-6), ("charge", volts * 1e-6)):
        if full := _first(supply, f"{kind}_full", f"{kind}_full_design"):
            capacity_wh = capacity_wh or full * wh_each or None
            if (now := sysfs.number(supply / f"{kind}_now")) is not None:
                return Charge(min(max(now / full, 0.0), 1.0), capacity_wh)
    return None if percent is None else Charge(min(max(percent / 100, 0.0), 1.0), capacity_wh)


def has_battery() -> bool:
    return any(map(_charge, _supplies("Battery", "UPS", "")))


def read() -> Charge | None:
    """All the batteries as one, or None while on mains power."""
    plugged = any(sysfs.number(supply / "online") for supply in _supplies("Mains", "USB", "USB_C", "USB_PD"))
    if plugged or {sysfs.text(supply / "status") for supply in _supplies("Battery")} == {"Not charging"}:
        return None
    if not (charges := [charge for supply in _supplies("Battery", "UPS", "") if (charge := _charge(supply))]):
        raise OSError("it gives no charge")
    if not all(capacities_wh := [charge.capacity_wh or 0.0 for charge in charges]):
        return Charge(sum(charge.level for charge in charges) / len(charges), None)
    held_wh = sum(
        charge.level * capacity_wh for charge, capacity_wh in zip(charges, capacities_wh, strict=True)
    )
    return Charge(held_wh / sum(capacities_wh), sum(capacities_wh))
