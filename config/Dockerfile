# From the root of the checkout:
#   docker build --file config/Dockerfile --tag ak .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 999 --home-dir /var/lib/ak --create-home ak
COPY --from=build /source/target/release/ak /usr/bin/ak
USER ak
WORKDIR /var/lib/ak
VOLUME /var/lib/ak
# tini reaps what the commands of jobs leave behind.
ENTRYPOINT ["tini", "--", "ak"]
CMD ["content", "schedule", "daemon"]
