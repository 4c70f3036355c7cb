# Build from the repository's root: docker build --file services/coordinator/Dockerfile --tag lowtide-coordinator .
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
ENV PATH=/opt/lowtide/bin:$PATH HOME=/var/lib/lowtide LOWTIDE_STATE=/var/lib/lowtide/coordinator
RUN install -d -o 65534 -g 65534 -m 700 /var/lib/lowtide
USER 65534:65534
WORKDIR /var/lib/lowtide
VOLUME /var/lib/lowtide
EXPOSE 7300 7443
HEALTHCHECK --interval=10s --timeout=10s --start-period=60s CMD ["lowtide", "status"]
ENTRYPOINT ["lowtide"]
CMD ["coordinator", "--http=0.0.0.0:7443"]
