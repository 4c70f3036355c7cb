"""The Helm chart: on a control plane that enforces Pod Security `restricted`, and as containers."""

import json
import shlex
import ssl
import time

import httpx
import pytest
import yaml

from tests.commands.conftest import until
from tests.deploy.conftest import needs, sh
from tests.deploy.pods import Pods
from tests.manual import blocks, shown

DEMO = "--values=k8s/demo.yaml", "--set-file=run=compose/task/run.toml"
EVERYTHING = {
    "monitoring": {"serviceMonitor": True, "rules": True, "dashboards": True, "labels": {"release": "mine"}},
    "outside": {"enabled": True, "host": "fl.example", "sourceRanges": ["192.0.2.0/24"]},
    "redis": {"external": "my-redis"},
    "feed": {"source": "electricity-maps", "regions": ["CISO"], "credentials": "my-token"},
    "files": {"task.py": 'print("{{ not a template }}")\n'},
    "pools": {
        "south": {"replicas": 0},
        "gpu": {"region": "us-east-1", "gpus": 2, "nodeSelector": {"gpu": "yes"}},
    },
}


def helm(*arguments, **options):
    needs("helm")
    return sh("helm", *arguments, **options)


@pytest.fixture
def namespace():
    needs("kubectl")
    sh("kubectl", "create", "namespace", name := "lowtide-test")
    sh("kubectl", "label", "namespace", name, "pod-security.kubernetes.io/enforce=restricted")
    yield name
    sh("kubectl", "delete", "namespace", name, "--wait=false")


def operator_kind(kind):
    version = {"name": "v1", "served": True, "storage": True}
    version["schema"] = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    names = {"kind": kind, "plural": f"{kind.lower()}s"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{names['plural']}.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": names,
            "versions": [version],
        },
    }


@pytest.mark.kube
def test_install_upgrade_rollback_and_uninstall(namespace):
    def get(kind):
        items = json.loads(sh("kubectl", "-n", namespace, "get", kind, "-o", "json"))["items"]
        return {item["metadata"]["name"]: item for item in items}

    def pods_become(*components):
        def match():
            time.sleep(0.2)
            labels = [pod["metadata"]["labels"] for pod in get("pods").values()]
            found = [own.get("lowtide/pool", own["app.kubernetes.io/component"]) for own in labels]
            return sorted(found) == sorted(components)

        until(match)

    def release(verb, *arguments, **options):
        return helm(verb, "-n", namespace, "lowtide", *arguments, **options)

    assert "There is no carbon feed" in release("install", "./k8s")
    pods_become("coordinator")
    secret = get("secrets")["lowtide"]["data"]

    assert "lowtide page" in release("upgrade", "./k8s", *DEMO)
    demo = "coordinator", "feed", "redis", "north", "north", "south", "south"
    pods_become(*demo)
    assert len(get("networkpolicies")) == 4 and "lowtide-pool-south-7" in get("pods")

    for kind in (
        "ServiceMonitor",
        "PrometheusRule",
    ):  # The Prometheus Operator's own are kept, if it has some.
        sh("kubectl", "create", "-f-", input=json.dumps(operator_kind(kind)), check=False)
        sh("kubectl", "wait", "--for=condition=established", f"crd/{kind.lower()}s.monitoring.coreos.com")
    assert "fl.example:7300" in release("upgrade", "./k8s", *DEMO, "--values=-", input=json.dumps(EVERYTHING))
    pods_become("coordinator", "feed", "north", "north", "gpu")
    gpu = get("pods")["lowtide-pool-gpu-0"]["spec"]
    assert gpu["nodeSelector"] == {"gpu": "yes"}
    assert gpu["containers"][0]["resources"]["limits"] == {"memory": "4Gi", "nvidia.com/gpu": "2"}
    assert get("configmaps")["lowtide-task"]["data"]["task.py"] == EVERYTHING["files"]["task.py"]
    assert json.loads(get("configmaps")["lowtide-dashboard-fleet"]["data"]["lowtide-fleet.json"])["panels"]
    assert len(get("prometheusrules")["lowtide-alerts"]["spec"]["groups"][0]["rules"]) == 5
    assert [one["metadata"]["labels"]["release"] for one in get("servicemonitors").values()] == ["mine"] * 2
    assert get("services")["lowtide-outside"]["spec"]["loadBalancerSourceRanges"] == ["192.0.2.0/24"]
    assert get("secrets")["lowtide"]["data"] == secret

    release("rollback", "2")
    pods_become(*demo)
    release("uninstall")
    pods_become()
    assert "lowtide-coordinator" in get("pvc") and not get("services")

    for line in (
        shown("docs/kubernetes.md", "helm install").replace("REPOSITORY", "registry.example.com"),
        shown("docs/kubernetes.md", "kubectl patch"),
        shown("docs/kubernetes.md", "helm upgrade"),
        shown("docs/kubernetes.md", "kubectl rollout"),
    ):
        sh(*shlex.split(line), "-n", namespace)
    pods_become(*demo)
    renewed = get("secrets")["lowtide"]["data"]
    assert [key for key in secret if secret[key] != renewed[key]] == ["join.token"]


@pytest.mark.kube
@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("coordinator.storge.size=1Gi", "storge"),
        ("pools.west.replicas=2", "region"),
        ("pools.west.region=CISO", "has no task"),
        ("poolDefaults.region=CISO", "region"),
        ("feed.source=watttime", "feed.regions"),
        ("startRun=true", "--set-file run="),
    ],
)
def test_wrong_values_are_refused(setting, words):
    refused = helm("template", "./k8s", f"--set={setting}", check=False)
    assert refused.returncode and words in refused.stderr


@pytest.mark.kube
@pytest.mark.parametrize("source", ["bundled", "watttime"])
def test_only_a_replay_is_given_a_start(source):
    feed = f"--set=feed.source={source},feed.regions={{CISO}},feed.credentials=keys,feed.start=2021-04-01"
    assert ("--start=" in helm("template", "./k8s", feed)) == (source == "bundled")


@pytest.mark.kube
def test_the_manuals_values_render():
    rendered = helm("template", "./k8s", "--values=-", input=blocks("docs/kubernetes.md", "yaml")[0])
    [pool] = (one for one in yaml.safe_load_all(rendered) if one and one["kind"] == "StatefulSet")
    mounts = pool["spec"]["template"]["spec"]["containers"][0]["volumeMounts"]
    assert {"/task/sites", "/var/lib/lowtide"} < {mount["mountPath"] for mount in mounts}


@pytest.mark.docker
def test_the_rendered_pods_finish_a_run_as_containers(engine, images, swaps, tmp_path):
    for name in ("coordinator", "feed", "agent"):
        engine.images.get(f"{images}-{name}").tag(f"{images}/lowtide-{name}:0.1.0")
    values = {"images": {"repository": images}, "feed": {"speed": 36000}, "pools": {"north": {"replicas": 1}}}
    values |= {"redis": {"image": swaps["LOWTIDE_REDIS_IMAGE"]}} if swaps else {}
    rendered = helm("template", "lowtide", "./k8s", *DEMO, "--values=-", input=json.dumps(values))
    pods = Pods(engine, [*filter(None, yaml.safe_load_all(rendered))], tmp_path)
    try:
        pods.start()
        coordinator = pods.started["lowtide-coordinator"]

        def finished():
            time.sleep(2)
            code, output = coordinator.exec_run("lowtide status --json")
            run = code == 0 and json.loads(output)["run"]
            return run and run["state"] not in ("queued", "running") and run

        run = until(finished)
        assert run["state"] == "finished" and run["progress"]["clients"] == 3
        assert run["progress"]["score"]["metrics"]["accuracy"] > 0.7
        assert coordinator.exec_run("lowtide token --address fl.example:7300").exit_code == 0
        assert pods.started["lowtide-pool-south-7"].exec_run("test -e /tmp/ready").exit_code == 0
        for name, port in {"lowtide-coordinator": 7443, "lowtide-feed": 7302}.items():  # As Prometheus would.
            pods.started[name].reload()
            address = pods.started[name].attrs["NetworkSettings"]["Networks"]["lowtide-test-chart"][
                "IPAddress"
            ]
            trust = ssl.create_default_context(cadata=pods.secret("lowtide", "ca.crt"))
            with httpx.Client(base_url=f"https://{address}:{port}", verify=trust, trust_env=False) as http:
                token = {"Authorization": f"Bearer {pods.secret('lowtide', 'metrics.token')}"}
                codes = [
                    http.get(path, headers=headers, extensions={"sni_hostname": name}).status_code
                    for path, headers in (("/healthz", {}), ("/metrics", {}), ("/metrics", token))
                ]
                assert codes == [200, 401, 200]
    finally:
        pods.close()
