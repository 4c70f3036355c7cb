"""A short, seeded pass of each fuzzer."""

import json
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.commands.conftest import ROOT, lowtide, office  # noqa: F401
from tests.commands.links import Pusher, Serving
from tests.conftest import unavailable

RUNS = 60_000
UNDER_A_CAP = """
import os, resource, zlib
os.environ["OPENBLAS_NUM_THREADS"] = "1"
from lowtide import codec
from lowtide.codec.binary import block, varint
from lowtide.codec.header import TensorInfo, write_header
from lowtide.engine.checks import check_update
from lowtide.errors import LowtideError
from lowtide.weights.model import Model
from tests.engine.rig import hello, w

model = Model.of(hello("a", w(0)).task.layout.packing, w(0))
resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
for size in (2**32, 2**60):
    record = varint(size) + varint(0) + bytes(8)
    body = b"LTC\\x01" + write_header({"w": TensorInfo((size,), "float32", False)}) + block(record)
    payload = body + zlib.crc32(body).to_bytes(4, "little")
    for read in (codec.decode, lambda payload: check_update(payload, model, spectral=False)):
        try:
            read(payload)
        except LowtideError as error:
            print(error)
"""


def test_a_huge_tensor_is_refused_from_its_header_under_a_memory_cap():
    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP], cwd=ROOT, capture_output=True, text=True)
    refusals = done.stdout.splitlines()
    assert len(refusals) == 4 and all("limit" in text or "not float32[1]" in text for text in refusals), done


@pytest.mark.long
@pytest.mark.parametrize("target", ["payload", "audit", "run-file"])
def test_a_reader(target, tmp_path):
    if not find_spec("atheris"):
        unavailable("needs atheris")
    command = [sys.executable, "-m", "tests.fuzz.targets", target, tmp_path, "-seed=1", f"-runs={RUNS}"]
    # A process that is not forked from a small one inherits this one's peak memory, which the fuzzer limits.
    shell = ["sh", "-c", '"$@"; exit', "sh"]
    done = subprocess.run([*shell, *command], cwd=ROOT, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0 and f"Done {RUNS} runs" in done.stderr, (done.stdout + done.stderr)[-3000:]


@pytest.mark.long
def test_the_rest_api(office, tmp_path):  # noqa: F811
    coordinator = office()
    for rounds in (1, 10**6, 1):
        coordinator.submit(run={"rounds": rounds, "min_clients": 1 + (rounds > 1)})
    Serving(Pusher("a", 1), coordinator)
    coordinator.ended()
    token = json.loads((coordinator.state / "admin.json").read_text())["token"]
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance,ignored_auth"
    options = ["--seed=1", "--max-examples=40", f"--checks={checks}", "--request-timeout=30", "--no-color"]
    options += ["--header", f"Authorization: Bearer {token}"]
    done = subprocess.run(
        [sys.executable, "-m", "schemathesis.cli", "run", f"{coordinator.url}/openapi.json", *options],
        cwd=tmp_path, capture_output=True, text=True, env={"no_proxy": "*", "HOME": str(tmp_path)},
    )  # fmt: skip
    assert done.returncode == 0 and " passed" in done.stdout, (done.stdout + done.stderr)[-6000:]
    assert coordinator.ask("GET", "/status") and "Traceback" not in coordinator.stderr
