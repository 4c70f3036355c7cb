"""Each meter, and each trap in reading it, on a tree like the device's."""

import os
import subprocess
import sys
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from lowtide_agent.meters import find_meter
from lowtide_agent.meters.measuring import Measurement
from lowtide_agent.meters.sharing import Seat
from tests.commands.conftest import until
from tests.edge.trees import INA219, board, ina3221, rapl

NANO = {"bus/i2c/drivers/ina3221x/6-0040/iio:device0": {"in_power0_input": 4200, "in_power1_input": 900}}
THOR = {"class/hwmon/hwmon5": {"name": "ina238", "power1_input": 61_000_000}}


def found(gpu_uuid=None, **options):
    meter = find_meter(gpu_uuid=gpu_uuid, **options)
    return meter.name, pytest.approx(sum(sensor.read() for sensor in meter.sensors))


def problem(gpu_uuid=None):
    meter = find_meter(gpu_uuid=gpu_uuid)
    assert meter.sensors == []
    return " ".join(meter.problems)


@pytest.mark.parametrize(
    ("tree", "name", "watts"),
    [
        (board("Raspberry Pi 4 Model B Rev 1.4"), "", 0),
        (board("Raspberry Pi 4 Model B Rev 1.4") | INA219, "INA219", 5),
        (NANO, "Jetson", 4.2),
        (ina3221("1-0040", VDD_IN=7, VDD_CPU_GPU_CV=3, VDD_SOC=2), "Jetson", 7),
        (
            ina3221("1-0040", VDD_GPU_SOC=10, VDD_CPU_CV=4, VIN_SYS_5V0=6)
            | ina3221("1-0041", NC=0, VDDQ_VDD2_1V8AO=2),
            "Jetson",
            20,
        ),
        (
            ina3221("1-0040", GPU=8, CPU=4, SOC=2) | ina3221("1-0041", CV=1, VDDRQ=0.5, SYS5V=3),
            "Jetson",
            18.5,
        ),
        (board("NVIDIA Jetson AGX Thor Developer Kit") | THOR | ina3221("2-0040", VDD_GPU=30), "Jetson", 61),
        (THOR, "", 0),
        (ina3221("1-0040", GPU=8, CPU=4, SOC=2), "", 0),
    ],
    ids=["pi 4", "ina219", "nano", "orin nano", "agx orin", "agx xavier", "thor", "a server's rail", "half"],
)
def test_a_board(plant, tree, name, watts):
    plant(tree)
    assert found() == (name, watts)


def test_an_ina219_needs_its_shunt(plant):
    plant({folder: files | {"shunt_resistor": 10_000} for folder, files in INA219.items()})
    assert "--shunt 0.1" in problem()
    assert found(shunt_ohms=0.1) == ("INA219", 0.5)


def test_one_of_several_ina219s_must_be_named(plant, tmp_path):
    for number in (0, 1):
        plant(
            {
                f"class/hwmon/hwmon{number}": {
                    "name": "ina219",
                    "power1_input": 10**6 * (1 + number),
                    "shunt_resistor": 5,
                }
            }
        )
        (tmp_path / f"sys/class/hwmon/hwmon{number}/device").symlink_to(f"../../../1-004{number}")
    assert "1-0040 or 1-0041" in problem()
    assert found(address="1-0041") == ("INA219", 2)


@pytest.fixture
def vcgencmd(plant, tmp_path, monkeypatch):
    def install(says):
        plant(board("Raspberry Pi 5 Model B Rev 1.0"))
        (tmp_path / "vcgencmd").write_text(f"#!/bin/sh\necho '{says}'\n")
        (tmp_path / "vcgencmd").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    return install


def test_a_pi_5_sums_its_paired_rails_and_allows_for_the_rest(vcgencmd):
    vcgencmd("""   3V3_SYS_A current(1)=0.10000000A
  VDD_CORE_A current(7)=2.00000000A
   3V3_SYS_V volt(9)=3.30000000V
  VDD_CORE_V volt(15)=0.85000000V
     EXT5V_V volt(24)=5.10000000V
      BATT_V volt(25)=3.00000000V""")
    assert found() == ("Pi 5", 1.145 * (0.33 + 1.7) + 0.59)


def test_a_pi_5_outside_the_video_group(vcgencmd, tmp_path):
    vcgencmd("Cannot open device file: /dev/vcio")
    assert "/dev/vcio" in problem() and "usermod -aG video" in problem()
    (tmp_path / "vcgencmd").unlink()
    assert "apt install" in problem()


def test_rapl_sums_packages_and_dram_across_a_wrap(plant):
    plant(rapl())
    with Measurement(find_meter(gpu_uuid=None).sensors, 1) as measurement:
        plant(rapl(energy_uj=10_000_000))
    assert (measurement.energy_j, measurement.fault) == (pytest.approx(3 * 20), "")


def test_a_long_job_sees_every_wrap(plant):
    plant(rapl())
    with Measurement(find_meter(gpu_uuid=None).sensors[:1], 1) as measurement:
        for count, joules in enumerate((590, 190, 790), 1):
            plant(rapl(energy_uj=joules * 10**6))
            until(lambda count=count: measurement.energy_j == pytest.approx(600 * count))
    assert measurement.energy_j == pytest.approx(1800)


@pytest.mark.parametrize(("tree", "file"), [(rapl(), "energy_uj"), (NANO, "in_power0_input")])
def test_a_file_for_root_alone_is_explained(plant, tmp_path, tree, file):
    plant(tree)
    for path in tmp_path.rglob(file):
        path.chmod(0)
    script = "from lowtide_agent.meters import find_meter; print(find_meter(gpu_uuid=None))"
    powerless = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    said = subprocess.check_output([*powerless, sys.executable, "-c", script], text=True)
    assert "sensors=[]" in said and f"{file} 0440 root GROUP" in said


@pytest.fixture
def gpu(monkeypatch, plant):
    """No GPU is to be had, so NVML's module is a stand-in. None is a question that it does not support."""

    class NVMLError(Exception):
        pass

    def answering(answer):
        def ask(_):
            if answer is None:
                raise NVMLError("Not Supported")
            return answer

        return ask

    def install(millijoules, milliwatts):
        module = SimpleNamespace(
            NVMLError=NVMLError,
            nvmlInit=lambda: None,
            nvmlDeviceGetHandleByUUID={"GPU-1": "handle"}.__getitem__,
            nvmlDeviceGetMinorNumber=answering(0),
            nvmlDeviceGetTotalEnergyConsumption=answering(millijoules),
            nvmlDeviceGetPowerUsage=answering(milliwatts),
        )
        monkeypatch.setitem(sys.modules, "pynvml", module)

    return install


def test_a_gpu_joins_the_processor_only_when_it_does_the_work(plant, gpu):
    plant(rapl(energy_uj=0))
    gpu(millijoules=7000, milliwatts=250_000)
    assert (found("GPU-1"), found()) == (("NVML and RAPL", 7), ("RAPL", 0))
    assert find_meter(gpu_uuid="GPU-1").sensors[0].energy_j(5, 7, 100) == 2


def test_an_old_gpu_is_polled(gpu):
    gpu(millijoules=None, milliwatts=250_000)
    sensor = find_meter(gpu_uuid="GPU-1").sensors[0]
    assert sensor.energy_j(sensor.read(), sensor.read(), 2) == 500


def test_a_silent_gpu_is_not_measured_by_its_processor_and_an_orin_uses_its_rails(plant, gpu):
    gpu(millijoules=None, milliwatts=None)
    plant(rapl())
    assert "neither its energy nor its power" in problem("GPU-1")
    plant(ina3221("1-0040", VDD_IN=7))
    assert found("GPU-1") == ("Jetson", 7)


def test_the_real_nvml_with_no_such_gpu(plant):
    assert "NVML cannot find the GPU" in problem("GPU-none")


def test_a_job_shorter_than_a_sample_has_its_energy(plant):
    plant(INA219)
    with Measurement(find_meter(gpu_uuid=None).sensors, 1) as measurement:
        pass
    assert measurement.energy_j > 0 and not measurement.fault


def test_a_sensor_that_fails_mid_job_says_so(plant):
    plant(INA219)
    with Measurement(find_meter(gpu_uuid=None).sensors, 1) as measurement:
        plant({"class/hwmon/hwmon2": {"power1_input": ""}})
    assert measurement.fault


def test_agents_on_one_meter_split_its_joules(plant, tmp_path):
    plant(rapl(energy_uj=0))
    sensors, counter = (
        find_meter(gpu_uuid=None).sensors[:1],
        tmp_path / "sys/class/powercap/intel-rapl:0/energy_uj",
    )
    with ExitStack() as stack:
        jobs = [stack.enter_context(Measurement(sensors, 1)) for _ in range(3)]
        until(lambda: all(job._last.shares == [1 / 3] for job in jobs))
        with counter.open("r+") as file:  # in place, as the kernel's files are
            file.write("90000000")
        until(lambda: all(job.energy_j for job in jobs))
    assert [job.energy_j for job in jobs] == pytest.approx([30] * 3)


def test_a_killed_agent_gives_up_its_share(tmp_path):
    (anchor := tmp_path / "power").touch()
    script = f"from {Seat.__module__} import Path, Seat; s = Seat(Path({str(anchor)!r})); input()"
    with (
        closing(Seat(anchor)) as seat,
        subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as other,
    ):
        until(lambda: seat.share() == 0.5)
        other.kill()
        other.wait()
        assert seat.share() == 1
