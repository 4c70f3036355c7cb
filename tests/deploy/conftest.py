"""A Docker engine with the project's images.

With LOWTIDE_TEST_BASE, a Debian root tarball, and LOWTIDE_TEST_WHEELS, a folder that holds wheels and the
Debian packages of Redis and Prometheus, nothing is pulled or downloaded.
"""

import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import docker
import pytest

from tests.commands.conftest import ROOT
from tests.conftest import unavailable

UNPACKED = """FROM lowtide-test-base
COPY *.deb /debs/
RUN for deb in /debs/*; do dpkg --fsys-tarfile $deb | tar -x --keep-directory-symlink -C /; done \\
    && ldconfig && install -d -o 65534 /prometheus
ENTRYPOINT ["prometheus"]
"""


class Wheels(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def sh(*command, check=True, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, cwd=ROOT, **options)
    assert done.returncode == 0 or not check, f"{command}\n{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done.stdout if check else done


def needs(program):
    if not shutil.which(program):
        unavailable(f"needs {program} on the PATH")


@pytest.fixture(scope="session")
def engine():
    try:
        return docker.from_env()
    except docker.errors.DockerException:
        unavailable("needs a Docker engine")


@pytest.fixture(scope="session")
def swaps(engine):
    """The environment that swaps the base images and the source of wheels, if they are to be."""
    if not (base := os.environ.get("LOWTIDE_TEST_BASE")):
        yield {}
        return
    folder = Path(os.environ["LOWTIDE_TEST_WHEELS"])
    sh(
        "docker",
        "import",
        "--change",
        "ENV PATH=/usr/local/bin:/usr/bin:/usr/sbin",
        base,
        "lowtide-test-base",
    )
    sh("docker", "build", "--file=-", "--tag=lowtide-test-debs", folder / "debs", input=UNPACKED)
    host = engine.networks.get("bridge").attrs["IPAM"]["Config"][0]["Subnet"].replace(".0/16", ".1")
    with ThreadingHTTPServer((host, 0), partial(Wheels, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://{host}:{server.server_port}/"
        yield {
            "BASE": "lowtide-test-base",
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": url,
            "PIP_TRUSTED_HOST": host,
            "LOWTIDE_REDIS_IMAGE": "lowtide-test-debs",
            "LOWTIDE_PROMETHEUS_IMAGE": "lowtide-test-debs",
        }
        server.shutdown()


@pytest.fixture(scope="session")
def environment(swaps):
    own = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "LOWTIDE_"))}
    return own | swaps | {"COMPOSE_PROJECT_NAME": "lowtide-test"}


@pytest.fixture(scope="session")
def images(environment):
    """Their names' beginning. The first is built alone, so that the others share its layers."""
    for services in (["coordinator"], ["setup", "feed", "agent"]):
        sh("docker", "compose", "build", *services, env=environment)
    return "lowtide-test"
