# This has never been built: the project's tests have no container engine.
FROM rust:1.96-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --release

FROM debian:trixie-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/noderoll /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["noderoll"]
CMD ["operator"]
