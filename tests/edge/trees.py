"""Trees laid out as /sys is on each kind of device."""

INA219 = {"class/hwmon/hwmon2": {"name": "ina219", "power1_input": 5_000_000, "shunt_resistor": 100_000}}


def plant(root, folders):
    for folder, files in folders.items():
        (root / folder).mkdir(parents=True, exist_ok=True)
        for name, value in files.items():
            # Replaced whole, so that a reader never sees it empty.
            (root / folder / "new").write_text(f"{value}\n")
            (root / folder / "new").replace(root / folder / name)


def board(model):
    return {"firmware/devicetree/base": {"model": f"{model}\0"}}


def ina3221(address, **watts):
    files = {}
    for number, (label, draw) in enumerate(watts.items(), 1):
        files |= {
            f"in{number}_label": label,
            f"in{number}_input": 5000,
            f"curr{number}_input": round(200 * draw),
        }
    return {f"bus/i2c/drivers/ina3221/{address}/hwmon/hwmon{address[-1]}": files}


def rapl(**changes):
    zones = {
        "intel-rapl:0": "package-0",
        "intel-rapl:0:0": "core",
        "intel-rapl:0:1": "uncore",
        "intel-rapl:0:2": "dram",
        "intel-rapl:1": "package-1",
        "intel-rapl:2": "psys",
        "intel-rapl-mmio:0": "package-0",
    }
    counts = {"energy_uj": 990_000_000, "max_energy_range_uj": 1_000_000_000} | changes
    return {f"class/powercap/{zone}": {"name": name} | counts for zone, name in zones.items()}
