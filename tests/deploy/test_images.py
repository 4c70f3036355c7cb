import pytest

from tests.deploy.conftest import sh

pytestmark = pytest.mark.docker

HAS_TORCH = "import importlib.util as i; print(bool(i.find_spec('torch')))"


def python(engine, image, code):
    return engine.containers.run(image, ["-c", code], entrypoint="python", read_only=True, remove=True)


@pytest.mark.parametrize("name", ["coordinator", "feed", "agent"])
def test_each_is_confined_and_checked_and_only_the_agent_has_torch(engine, images, name):
    config = engine.images.get(f"{images}-{name}").attrs["Config"]
    assert config["User"] == "65534:65534" and config["Healthcheck"]["Test"][0] == "CMD"
    assert python(engine, f"{images}-{name}", HAS_TORCH) == f"{name == 'agent'}\n".encode()
    assert not [entry for entry in config["Env"] if entry.startswith("PIP_")]


def test_the_jetson_image_leaves_the_vendors_torch_alone(engine, images, swaps):
    """NVIDIA's base cannot run here. This one's own Python has a module that stands in for PyTorch."""
    vendor = f"""FROM {swaps.get("BASE", "python:3.15-slim")}
COPY --from={images}-agent /opt/lowtide/lib/python3.*/site-packages/numpy /opt/vendor/numpy
COPY --from={images}-agent /opt/lowtide/lib/python3.*/site-packages/numpy.libs /opt/vendor/numpy.libs
RUN touch /opt/vendor/torch.py \\
    && echo /opt/vendor > $(python3 -c 'import site; print(site.getsitepackages()[0])')/vendor.pth
"""
    sh("docker", "build", "--tag=lowtide-test-vendor", "-", input=vendor)
    arguments = [f"--build-arg={name}={value}" for name, value in swaps.items() if name.startswith("PIP_")]
    file = "--file=services/client-agent/Dockerfile.jetson"
    sh(
        "docker",
        "build",
        file,
        "--build-arg=BASE=lowtide-test-vendor",
        *arguments,
        "-t",
        f"{images}-jetson",
        ".",
    )
    found = python(engine, f"{images}-jetson", "import lowtide_agent, torch; print(torch.__file__)")
    assert found.startswith(b"/opt/vendor/")
