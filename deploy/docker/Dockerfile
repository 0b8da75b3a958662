# From the top of the checkout:
#   docker build -f deploy/docker/Dockerfile -t tunerd .
#
# The daemons sweep with the cuDNN of BASE, and serve only jobs that have that
# very version. So BASE is best your jobs' own image, if it is of Ubuntu 24.04.
ARG BASE=nvidia/cuda:13.0.1-cudnn-runtime-ubuntu24.04

FROM nvidia/cuda:13.0.1-cudnn-devel-ubuntu24.04 AS build
WORKDIR /src
COPY . .
RUN ./dev package

FROM ${BASE}
USER 0
# The number is fixed, since it owns folders of the host.
RUN --mount=from=build,source=/src/build/packages,target=/packages \
    useradd --no-log-init --uid 10001 --user-group --home-dir /var/lib/tunerd tunerd \
    && apt-get update \
    && apt-get install --yes --no-install-recommends /packages/tunerd_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o tunerd -g tunerd /run/tunerd /var/lib/tunerd
COPY deploy/docker/entrypoint /usr/local/bin/tunerd-entrypoint

ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    CUDA_CACHE_PATH=/var/lib/tunerd/cuda-cache
USER 10001:10001
VOLUME ["/run/tunerd", "/var/lib/tunerd"]
HEALTHCHECK CMD ["tunerctl", "status", "--system"]
ENTRYPOINT ["tunerd-entrypoint"]
