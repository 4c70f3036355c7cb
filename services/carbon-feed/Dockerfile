# Build from the repository's root: docker build --file services/carbon-feed/Dockerfile --tag lowtide-feed .
ARG BASE=python:3.15-slim

FROM $BASE AS build
# Where pip finds wheels, if not in its usual index.
ARG PIP_INDEX_URL PIP_FIND_LINKS PIP_NO_INDEX PIP_TRUSTED_HOST
ENV PATH=/opt/lowtide/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
COPY requirements/runtime.txt /tmp/
RUN python3 -m venv /opt/lowtide && pip install --requirement /tmp/runtime.txt
COPY . /src
RUN pip install --no-deps /src

FROM $BASE
COPY --from=build /opt/lowtide /opt/lowtide
ENV PATH=/opt/lowtide/bin:$PATH LOWTIDE_READY_FILE=/tmp/ready
USER 65534:65534
EXPOSE 7302
HEALTHCHECK --interval=5s --start-period=120s CMD ["test", "-e", "/tmp/ready"]
ENTRYPOINT ["lowtide"]
CMD ["feed", "--help"]
