# Linted by `make test-package`, but neither built nor run by any test. From the top of the checkout:
#
#     docker build -f deploy/Dockerfile -t puku:0.1.0 .

# Debian's archive keeps only the latest version of a package, so none is pinned.
# hadolint global ignore=DL3008

FROM debian:12-slim AS build
WORKDIR /src
COPY . .
RUN scripts/install make && make deb

FROM debian:12-slim
# Kubernetes can tell that a user is not root only from a number, so that is fixed here.
RUN --mount=from=build,source=/src/build/deb,target=/deb \
    groupadd --gid 7050 puku \
    && useradd --no-log-init --uid 7050 --gid 7050 --home-dir /var/lib/puku --shell /usr/sbin/nologin puku \
    && install -d -o puku -g puku /var/lib/puku \
    && apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates systemd-standalone-sysusers /deb/puku_*.deb \
    && rm -rf /var/lib/apt/lists/*
USER 7050:7050
WORKDIR /var/lib/puku
VOLUME /var/lib/puku
EXPOSE 7050 7051 8050 8051
ENTRYPOINT ["puku"]
CMD ["--help"]
