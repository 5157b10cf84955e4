ARG BUILD_IMAGE=rust:1.100-bookworm
ARG RUNTIME_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /build
# The dependencies alone, in a layer that lasts until the manifest changes.
COPY Cargo.toml Cargo.lock ./
RUN mkdir src && touch src/lib.rs && cargo build --release --locked
COPY strategies.toml ./
COPY migrations migrations
COPY src src
# Cargo goes by modification times, and a copied file may be older than the empty one.
RUN touch src/lib.rs && cargo build --release --locked && strip target/release/flashgate

FROM ${RUNTIME_IMAGE}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /build/target/release/flashgate /usr/local/bin/
# Mount a directory with your own strategies.toml here.
WORKDIR /etc/flashgate
COPY strategies.toml ./
ENV FLASHGATE_CONTAINER=1 \
    FLASHGATE_SERVER__LISTEN=0.0.0.0:8080 \
    FLASHGATE_ADMIN__LISTEN=0.0.0.0:9090
USER 65532:65532
EXPOSE 8080 9090
HEALTHCHECK --interval=5s --timeout=3s --start-period=30s CMD ["flashgate", "health"]
ENTRYPOINT ["flashgate"]
CMD ["serve"]
