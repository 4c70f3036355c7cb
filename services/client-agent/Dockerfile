# Build from the repository's root: docker build --file services/client-agent/Dockerfile --tag lowtide-agent .
ARG BASE=python:3.15-slim

FROM $BASE AS build
# Where pip finds wheels, if not in its usual index.
ARG PIP_INDEX_URL PIP_FIND_LINKS PIP_NO_INDEX PIP_TRUSTED_HOST
ENV PATH=/opt/lowtide/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY requirements/runtime.txt /tmp/
RUN python3 -m venv /opt/lowtide && pip install --requirement /tmp/runtime.txt
# For CUDA, name an index of CUDA builds. A Pi 4 needs TORCH=torch==2.9.1, on BASE=python:3.14-slim.
ARG TORCH=torch==2.16.0 TORCH_INDEX=https://download.pytorch.org/whl/cpu
RUN pip install --index-url "$TORCH_INDEX" "$TORCH"
COPY . /src
RUN pip install --no-deps /src

FROM $BASE
COPY --from=build /opt/lowtide /opt/lowtide
ENV PATH=/opt/lowtide/bin:$PATH HOME=/var/lib/lowtide LOWTIDE_READY_FILE=/tmp/ready
RUN install -d -o 65534 -g 65534 -m 700 /var/lib/lowtide
USER 65534:65534
WORKDIR /var/lib/lowtide
VOLUME /var/lib/lowtide
HEALTHCHECK --interval=5s --start-period=120s CMD ["test", "-e", "/tmp/ready"]
ENTRYPOINT ["lowtide"]
CMD ["agent", "/task/run.toml"]
