"""The service's unit, and the script that installs it. Its commands that change the system are stand-ins."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from tests.commands.conftest import ROOT
from tests.conftest import unavailable
from tests.edge.trees import board
from tests.manual import shown

UNIT = ROOT / "edge/lowtide-agent@.service"
# Logs how it was called, and whether a join string was in its environment or among its parent's arguments.
RECORDER = """#!/bin/bash
echo "${0##*/} $* ${LOWTIDE_JOIN:+(join)} $(grep -ao lowtide1- /proc/$PPID/cmdline)" >>"$LOG"
case "$*" in
    *torch\\;*) [[ -z $NO_TORCH ]] && echo 1.26.1 ;;
    is-active*) exit 3 ;;
    *--enrol-only*) echo "Loading...Enrolled, with its options saved: the barn" && echo Bye ;;
    doctor*) exit "${DOCTOR:-0}" ;;
esac
"""


def test_systemd_accepts_the_unit(tmp_path):
    if not shutil.which("systemd-analyze"):
        unavailable("needs systemd-analyze on the PATH")
    shutil.copy(UNIT, tmp_path)
    command = ["systemd-analyze", "verify", "--man=no", tmp_path / "lowtide-agent@pi.service"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@pytest.fixture
def install(tmp_path, plant):
    for folder in ("bin", "edge"):
        (tmp_path / folder).mkdir()
    for name in ("python", "python3", "lowtide", "systemctl", "install", "sudo"):
        (tmp_path / "bin" / name).write_text('#!/bin/bash\n"$@"' if name == "sudo" else RECORDER)
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "edge/install").write_text(
        (ROOT / "edge/install").read_text().replace("/opt/lowtide", str(tmp_path))
    )

    def run(model, *options, **variables):
        plant(board(model))
        variables |= {"PATH": f"{tmp_path}/bin:/usr/bin:/bin", "LOG": str(tmp_path / "log")}
        line = shown("docs/edge.md", "edge/install").replace("STRING", "lowtide1-secret")
        command = [
            "bash",
            *shlex.split(line.replace("run.toml", "'my site.toml'")),
            "--shunt",
            "0.1",
            *options,
        ]
        environment = {"LOWTIDE_SYSFS": os.environ["LOWTIDE_SYSFS"]} | variables
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        return result, (tmp_path / "log").read_text()

    return run


def test_a_pi_takes_torch_for_the_cpu_and_the_join_string_stays_out_of_arguments(install):
    result, log = install("Raspberry Pi 4 Model B Rev 1.5")
    assert result.returncode == 0 and "lowtide1-" not in log
    assert "--index-url https://download.pytorch.org/whl/cpu torch==2.9.1" in log
    assert "lowtide agent --enrol-only my site.toml --shunt 0.1 (join)" in log
    assert log.splitlines()[-1].startswith("systemctl enable --now lowtide-agent@")


def test_the_service_and_later_installs_keep_to_the_agent_that_was_enrolled(install, tmp_path):
    install("Raspberry Pi 5 Model B")
    _, log = install("Raspberry Pi 5 Model B")
    assert "whl/cpu torch (join)" in log and "lowtide doctor --name=the barn" in log
    assert "--enrol-only --name=the barn my site.toml" in log
    start = re.search("ExecStart=(.*)", UNIT.read_text())[1].replace("/opt/lowtide", str(tmp_path))
    start = start.replace("$$", "$").replace("%i", next(tmp_path.glob("*.name")).stem)
    subprocess.run(shlex.split(start), env={"LOG": tmp_path / "start", "PATH": "/usr/bin:/bin"}, check=True)
    assert (tmp_path / "start").read_text().strip() == "lowtide agent --name=the barn"


def test_a_service_cannot_take_any_index(install, tmp_path):
    (tmp_path / "log").touch()
    result, log = install("Raspberry Pi 5 Model B", "--any-index")
    assert result.returncode == 1 and "give --index or --name" in result.stderr and not log


def test_a_jetson_keeps_its_torch_and_a_numpy_that_suits_it(install):
    result, log = install("NVIDIA Jetson Orin Nano Developer Kit")
    (pip,) = [line for line in log.splitlines() if "-m pip" in line]
    assert result.returncode == 0 and "--system-site-packages" in log
    assert "numpy==1.*" in pip and "torch" not in pip.replace("keeps_its_torch", "")


@pytest.mark.parametrize(
    ("variable", "message"), [("NO_TORCH", "NVIDIA's PyTorch"), ("DOCTOR", "Mend what has failed")]
)
def test_nothing_is_enabled_on_a_device_that_cannot_train(install, variable, message):
    result, log = install("NVIDIA Jetson AGX Orin", **{variable: "1"})
    assert result.returncode == 1 and message in result.stderr and "systemctl enable" not in log
