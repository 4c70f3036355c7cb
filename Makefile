# Ray and atheris have no build for 3.15 yet, so the version in .python-version comes first.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
# Where to take PyTorch from, if not from pip's usual index. The README names the CPU-only one.
TORCH_INDEX ?=
# The newest that has been tested, or the newest that an older Python has.
TORCH_VERSIONS := 'torch<=2.16.0'
BIN := .venv/bin
# Tests start hundreds of processes. With this set, each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test soak gpu arm deploy lint protos pins

demo: .venv/.runtime
	@$(BIN)/lowtide demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not (long or gpu or arm or docker or kube)"

soak: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m long

gpu: .venv/.dev
	$(BIN)/pytest -m gpu tests/commands/test_gpu.py

# ARM_PYTHON is a command that runs an arm64 Python 3.11, such as one under qemu.
ARM_WHEELS ?= .venv/aarch64
arm: .venv/.dev $(ARM_WHEELS)/.done
	ARM_WHEELS=$(abspath $(ARM_WHEELS)) $(BIN)/pytest -m arm tests/edge/test_arm.py

# PyTorch's dependencies are named here, which leaves CUDA's out.
$(ARM_WHEELS)/.done: requirements/runtime.txt | .venv/.dev
	$(BIN)/uv pip install --quiet --no-deps --target $(@D) --only-binary :all: --python-version 3.11 \
		--python-platform aarch64-manylinux_2_34 --requirement $< \
		torch==2.9.1 filelock fsspec 'mpmath<1.4' networkx sympy
	@touch $@

# DOCKER_RIG and KUBE_RIG are commands to run the tests under, if there is no engine or cluster to hand.
deploy: .venv/.dev
	$(KUBE_RIG) $(BIN)/pytest -m kube tests/deploy
	$(DOCKER_RIG) $(BIN)/pytest -m docker tests/deploy

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# The check of protobuf's version is taken out: the code suits any from 5 on, and Flower needs an older one.
protos: .venv/.dev
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m grpc_tools.protoc -Iprotos \
		--python_out=src --grpc_python_out=src --mypy_out=src --mypy_grpc_out=src \
		protos/lowtide/wire/coordinator.proto
	sed -i.bak -e '/^_runtime_version/,/^)/d' -e '/import runtime_version/d' src/lowtide/wire/coordinator_pb2.py
	rm src/lowtide/wire/*.bak

# PyTorch and what only it needs are left to pip, which knows the build for each platform.
PIN := $(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.10 --no-header --no-annotate
pins: .venv/.dev
	printf 'pillow\nnvidia-ml-py\n' | $(PIN) pyproject.toml - --output-file requirements/runtime.txt
	$(PIN) --group dev --constraints requirements/runtime.txt --output-file requirements/dev.txt

.venv/.runtime: pyproject.toml requirements/runtime.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 10) or sys.exit( \
		"Lowtide needs Python 3.10 or later, and this is %d.%d. Name another: make PYTHON=python3.15" % sys.version_info[:2])'
	@echo "Installing into .venv. This downloads about 80 MB of libraries (requirements/runtime.txt) and PyTorch."
	@test -n "$(TORCH_INDEX)" || echo "On Linux the usual PyTorch is a CUDA build of about 3 GB. The README shows how to take the CPU build."
	@$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet $(if $(TORCH_INDEX),--index-url $(TORCH_INDEX)) $(TORCH_VERSIONS)
	$(BIN)/pip install --quiet --requirement requirements/runtime.txt --editable .
	@touch $@

.venv/.dev: .venv/.runtime requirements/dev.txt
	@echo "Installing the test tools into .venv: about 300 MB (requirements/dev.txt)."
	$(BIN)/pip install --quiet --no-compile --requirement requirements/dev.txt
	@touch $@
