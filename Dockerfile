# Any image that has Go on its PATH and the system's certificates will do. It needs no shell.
ARG BUILDER=golang:1.26

FROM ${BUILDER} AS build
ARG VERSION=dev
ENV CGO_ENABLED=0 GOFLAGS="-trimpath -buildvcs=false '-ldflags=-s -w -X main.version=${VERSION}'"
COPY . /src
# The final image needs an empty folder to copy. Podman keeps a WORKDIR only if a step runs in it.
WORKDIR /empty
RUN ["go", "build", "-C", "/src", "-o", "/binlogmend", "./cmd/binlogmend"]

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build --chown=65532:65532 /empty /spill
COPY --from=build --chown=65532:65532 /empty /var/lib/binlogmend
COPY --from=build /binlogmend /usr/bin/binlogmend
# spill_dir defaults to TMPDIR, and /var/lib/binlogmend is for data_dir.
# Nothing else is ever written, so the root can be read-only.
ENV TMPDIR=/spill
VOLUME /spill /var/lib/binlogmend
USER 65532:65532
EXPOSE 3307 9307
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s \
    CMD ["/usr/bin/binlogmend", "health", "--config", "/etc/binlogmend/config.yaml"]
ENTRYPOINT ["/usr/bin/binlogmend"]
CMD ["serve", "--config", "/etc/binlogmend/config.yaml"]
