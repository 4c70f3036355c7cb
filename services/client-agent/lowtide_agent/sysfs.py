"""What Linux says of the hardware. LOWTIDE_SYSFS names another place for /sys, as in a container."""

import os
from pathlib import Path


def root() -> Path:
    return Path(os.environ.get("LOWTIDE_SYSFS") or "/sys")


def find(pattern: str) -> list[Path]:
    return sorted(root().glob(pattern))


def text(path: Path) -> str:
    """Empty if the file is missing or its driver has no answer."""
    try:
        return path.read_text(errors="replace").strip("\0 \n")
    except OSError:
        return ""


def number(path: Path) -> float | None:
    try:
        return int(text(path))
    except ValueError:
        return None


def board() -> str:
    """Such as "Raspberry Pi 5 Model B Rev 1.0". Empty on a PC."""
    return text(root() / "firmware/devicetree/base/model")
