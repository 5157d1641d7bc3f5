# From the project's root: docker build -f docker/Dockerfile -t infiniband_exporter .
ARG BASE=debian:12-slim
FROM $BASE AS build
COPY . /src
RUN /src/scripts/package

FROM $BASE
COPY --from=build /src/dist/*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/*.deb ibverbs-providers && rm -rf /etc/infiniband_exporter/config.yml /tmp/*.deb /var/lib/apt/lists/* && install -d -o infiniband_exporter -g infiniband_exporter /var/lib/infiniband_exporter
# No USER, so that a umad device that only root may open works. docs/installation.md shows the safer way.
EXPOSE 9315
ENTRYPOINT ["/usr/bin/infiniband_exporter"]
