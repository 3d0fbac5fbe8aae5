# Any image with Rust and a C compiler will do, on glibc or on musl.
ARG BUILDER=docker.io/library/rust:1.95-bookworm

FROM ${BUILDER} AS build
ARG PROFILE=release
WORKDIR /src
COPY . .
RUN cargo rustc --locked --package undangle --bin undangle --profile "$PROFILE" \
      -- -C target-feature=+crt-static \
    && cp target/*/undangle /undangle

FROM scratch
COPY --from=build /undangle /undangle
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 8080 10250
ENTRYPOINT ["/undangle"]
CMD ["serve"]
