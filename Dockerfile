FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin jobledger \
    && cp target/release/jobledger /usr/local/bin/jobledger

FROM debian:bookworm-slim
# The certificates are for webhooks and `sslrootcert=system`; curl is for the health check.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin jobledger
COPY --from=build /usr/local/bin/jobledger /usr/local/bin/jobledger
USER 10001
EXPOSE 8787
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["curl", "--fail", "--silent", "--show-error", "http://127.0.0.1:8787/readyz"]
ENTRYPOINT ["jobledger"]
# Mount a brand folder at /brand.
CMD ["serve", "--brand", "/brand", "--listen", "0.0.0.0:8787"]
