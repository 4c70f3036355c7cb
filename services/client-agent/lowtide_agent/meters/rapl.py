"""Intel's and AMD's counters for each processor and its memory. The rest of the machine goes uncounted."""

from lowtide_agent import sysfs
from lowtide_agent.meters.sensor import Counter, Sensor, reader


def sensors() -> list[Sensor]:
    # Cores and uncore are inside their package, psys is around it, and intel-rapl-mmio is its twin.
    return [
        Counter(
            name="RAPL",
            anchor=zone / "energy_uj",
            read=reader(zone / "energy_uj", 1e-6),
            wraps_at_j=(sysfs.number(zone / "max_energy_range_uj") or 0) * 1e-6,
        )
        for zone in sysfs.find("class/powercap/intel-rapl:*")
        if sysfs.text(zone / "name").startswith(("package", "dram"))
    ]
