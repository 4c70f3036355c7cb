"""The project's own compose file, less Grafana, through one long life."""

import json
import math
import re
import shlex
import shutil
import time
from contextlib import suppress

import httpx
import pytest

from tests.commands.conftest import ROOT, until
from tests.deploy.conftest import sh
from tests.manual import blocks, shown
from tests.redis_server import free_port

pytestmark = pytest.mark.docker


class Stack:
    def __init__(self, engine, environment):
        ports = {f"LOWTIDE_{name}": str(free_port()) for name in ("PAGE_PORT", "PROMETHEUS_PORT")}
        ports["LOWTIDE_AGENT_ADDRESS"] = f"127.0.0.1:{free_port()}"
        self.engine, self.environment = engine, environment | ports | {"LOWTIDE_SPEED": "5400"}
        self.prometheus = f"http://127.0.0.1:{ports['LOWTIDE_PROMETHEUS_PORT']}/api/v1"

    def compose(self, line, **options):
        return sh(
            "docker", "compose", *line.removeprefix("docker compose").split(), env=self.environment, **options
        )

    def up(self, more=""):
        up = shown("docs/compose.md", "docker compose up")
        self.compose(f"{up} --detach --no-build --wait {more} feed coordinator agent prometheus")
        self.sign_ins = self.compose(shown("docs/compose.md", "docker compose run"))
        self.page, self.token = re.search(r"(http://localhost:\d+)/#(\S+)", self.sign_ins).groups()

    def containers(self, service=None):
        labels = ["com.docker.compose.project=lowtide-test"]
        labels += [f"com.docker.compose.service={service}"] if service else []
        return self.engine.containers.list(filters={"label": labels})

    def get(self, route):
        def answer():
            with suppress(httpx.TransportError):
                headers = {"Authorization": f"Bearer {self.token}"}
                return httpx.get(f"{self.page}/api/v1{route}", headers=headers, trust_env=False)

        return until(answer).raise_for_status()

    def rounds_on(self, more):
        """Or until the run ends. It gives up only if a single round takes too long."""

        def now():
            time.sleep(0.2)
            run = self.get("/runs/1").json()
            return (
                (run["progress"] or {}).get("round", 0) if run["state"] in ("queued", "running") else math.inf
            )

        reached = until(now)  # A run has no progress while it is being opened.
        target = reached + more
        while reached < target:
            reached = until(lambda before=reached: (latest := now()) > before and latest)
        return reached

    def query(self, route, **parameters):
        answer = httpx.get(f"{self.prometheus}/{route}", params=parameters, trust_env=False)
        return answer.raise_for_status().json()["data"]


@pytest.fixture(scope="module")
def stack(engine, environment, images, tmp_path_factory):
    """Its run has no deadline to race, and gives a job up before it is sure that the agent has gone."""
    (task := tmp_path_factory.mktemp("task")).chmod(0o755)
    text = (ROOT / "compose/task/run.toml").read_text()
    (task / "run.toml").write_text(text.replace('deadline = "90h"', 'job_timeout = "20s"'))
    stack = Stack(engine, environment | {"LOWTIDE_TASK": str(task)})
    try:
        stack.up()
        stack.compose("exec -T coordinator lowtide pause")
        yield stack
    finally:
        print(stack.compose("logs --tail 20"))
        stack.compose("down --volumes --timeout 1")


def test_it_is_confined_to_loopback_and_4_gib(stack):
    services = json.loads(stack.compose("config --format json"))["services"]
    limits = [int(s.get("mem_limit", 0)) * s.get("deploy", {}).get("replicas", 1) for s in services.values()]
    assert sum(limits) <= 4 << 30 and limits.count(0) == 1
    assert {port["host_ip"] for s in services.values() for port in s.get("ports", ())} == {"127.0.0.1"}
    assert all(container.attrs["HostConfig"]["ReadonlyRootfs"] for container in stack.containers())
    assert sorted(stack.containers("agent")[0].exec_run("ls /secrets").output.split()) == [
        b"ca.crt",
        b"join.token",
    ]
    assert httpx.get(f"{stack.page}/api/v1/status", trust_env=False).status_code == 401
    assert httpx.get(f"{stack.page}/metrics", trust_env=False).status_code == 401
    logs = stack.compose("logs")
    assert stack.page in logs and "setup sign-ins" in logs
    assert stack.token not in logs and stack.sign_ins.split()[-1] not in logs


def test_the_run_finishes_through_a_kill_a_cut_and_a_restart(stack):
    stack.compose("exec -T coordinator lowtide resume")
    stack.rounds_on(4)
    [coordinator], [redis], agent = (
        *map(stack.containers, ("coordinator", "redis")),
        stack.containers("agent")[0],
    )
    coordinator.kill()
    coordinator.start()
    stack.rounds_on(4)
    network = stack.engine.networks.get("lowtide-test_fleet")
    network.disconnect(agent, force=True)
    redis.restart()
    assert stack.rounds_on(6) < math.inf
    network.connect(agent)
    stack.rounds_on(math.inf)
    assert (run := stack.get("/runs/1").json())["state"] == "finished", run
    summary = stack.get("/runs/1/files/summary.json").json()
    assert summary["accuracy"] > 0.7 and summary["carbon_g"] <= summary["budget_g"]
    assert summary["carbon_source"].startswith("unix://") and summary["carbon_data"] == "bundled"
    assert {client["region"] for client in summary["clients"]} == {"CAISO_PGE", "CAISO_SCE"}


def test_down_and_up_keeps_its_state_and_scaling_adds_other_clients(stack):
    model, password = stack.get("/runs/1/files/model.safetensors").content, stack.sign_ins.split()[-1]
    stack.compose("down")
    stack.up("--scale agent=5")
    assert stack.sign_ins.split()[-1] == password and len(stack.get("/runs").json()) == 1
    [coordinator] = stack.containers("coordinator")
    assert coordinator.exec_run("lowtide export --out -").output == model
    agents = stack.get("/agents").json()
    assert [(a["name"], a["state"]) for a in agents] == [(f"client-0{n}", "online") for n in range(5)]
    assert len({agent["samples"] for agent in agents}) == 5


def test_a_revoked_agent_returns_only_with_a_new_join_token(stack):
    def state():
        time.sleep(0.5)
        return stack.get("/agents").json()[-1]["state"]

    stack.compose("exec -T coordinator lowtide agents --revoke client-04")
    until(lambda: state() and "revoked" in stack.compose("logs agent"))
    assert state() == "revoked"
    assert "restart coordinator" in stack.compose("run --rm setup renew-join")
    stack.compose("restart coordinator")
    until(lambda: state() == "online")


def test_a_site_runs_an_image_of_its_own(stack, images, tmp_path):
    """Nothing can be downloaded here, so it asks pip for a library that the image has."""
    task = shutil.copytree(ROOT / "examples/regression", tmp_path / "task")
    (task / "sites/clinic.csv").rename(task / "sites/quarry.csv")
    dockerfile = blocks("docs/compose.md", "dockerfile")[0].replace("peft", "numpy")
    (task / "Dockerfile").write_text(dockerfile.replace("lowtide-agent", f"{images}-agent"))
    sh("docker", "build", f"--tag={images}-site", task)
    join = stack.compose("exec -T coordinator lowtide token --region CAISO_PGE --address coordinator:7300")
    line = shown("docs/compose.md", "docker run").replace("$PWD", str(task))
    line = line.replace("lowtide:", f"{images}-site:").replace(
        "my-agent", f"--network lowtide-test_fleet {images}-site"
    )
    container = sh(*shlex.split(line), env=stack.environment | {"LOWTIDE_JOIN": join.strip()}).strip()
    try:
        until(
            lambda: (
                time.sleep(0.5)
                or ("quarry", "online")
                in [(one["name"], one["state"]) for one in stack.get("/agents").json()]
            )
        )
    finally:
        print(sh("docker", "logs", container, check=False).stderr)
        sh("docker", "rm", "--force", container)
        sh("docker", "volume", "rm", f"{images}-site")


def test_every_dashboard_query_has_data_and_the_alerts_load(stack):
    # A cap is the one thing charted that the compose file does not set.
    stack.compose("stop coordinator")
    line = "run --rm --detach --use-aliases --name lowtide-test-capped coordinator"
    stack.compose(f"{line} coordinator --http=0.0.0.0:7443 --secrets=/secrets --cap=1kg/month")
    until(lambda: time.sleep(0.5) or stack.query("query", query="lowtide_cap_grams")["result"])
    stack.engine.containers.get("lowtide-test-capped").kill()
    asked, now_s = 0, time.time()
    for path in ROOT.glob("k8s/monitoring/dashboards/*.json"):
        for panel in json.loads(path.read_text())["panels"]:
            for target in panel["targets"]:
                query = target["expr"].replace("$namespace", "").replace("$__rate_interval", "20s")
                series = stack.query("query_range", query=query, start=now_s - 900, end=now_s, step=1)[
                    "result"
                ]
                assert series and all(v not in ("NaN", "+Inf") for s in series for _, v in s["values"]), query
                assert all(
                    name in series[0]["metric"] for name in re.findall(r"{{(\w+)}}", target["legendFormat"])
                )
                asked += 1
    assert asked > 35
    assert [rule["health"] for rule in stack.query("rules")["groups"][0]["rules"]] == ["ok"] * 5


def test_promtool_passes_the_alerts(engine, swaps):
    image = swaps.get("LOWTIDE_PROMETHEUS_IMAGE", "prom/prometheus:v3.5.0")
    command, volumes = "test rules /lowtide/tests/deploy/alerts.yml", [f"{ROOT}:/lowtide:ro"]
    assert b"SUCCESS" in engine.containers.run(
        image, command, entrypoint="promtool", volumes=volumes, remove=True
    )
