"""A Raspberry Pi 5's power chip, through `vcgencmd`. It cannot see USB devices, HATs or an NVMe drive."""

import re
import shutil
import subprocess
from functools import partial
from pathlib import Path

from lowtide_agent import sysfs
from lowtide_agent.meters.sensor import Sensor, Unusable

# A published fit of the power at the plug to the sum of the rails.
SLOPE, BASE_W = 1.145, 0.59
_LINE = re.compile(r"(\w+)_([AV]) +(?:current|volt)\(\d+\)=([\d.]+)[AV]")


def _watts(program: str) -> float:
    try:
        said = subprocess.run(
            [program, "pmic_read_adc"], capture_output=True, text=True, timeout=5, check=False
        )
    except subprocess.TimeoutExpired:
        raise OSError("vcgencmd did not answer") from None
    figures = {(rail, unit): float(value) for rail, unit, value in _LINE.findall(said.stdout)}
    # The supply's own voltage and that of the clock's cell have no current beside them.
    watts = [
        amps * figures[rail, "V"]
        for (rail, unit), amps in figures.items()
        if unit == "A" and (rail, "V") in figures
    ]
    if not watts:
        raise OSError(" ".join((said.stdout + said.stderr).split())[:100] or "vcgencmd said nothing")
    return SLOPE * sum(watts) + BASE_W


def sensors() -> list[Sensor]:
    if not re.search(r"Raspberry Pi (Compute Module )?5", sysfs.board()):
        return []
    if not (program := shutil.which("vcgencmd")):
        raise Unusable("A Pi 5's power is read with vcgencmd. Install it: `sudo apt install raspi-utils`.")
    try:
        _watts(program)
    except OSError as error:
        raise Unusable(
            f"Cannot read the Pi 5's power ({error}). Run `sudo usermod -aG video $USER`, and sign in again."
        ) from None
    return [Sensor(name="Pi 5", anchor=Path(program), read=partial(_watts, program), period_s=0.25)]
