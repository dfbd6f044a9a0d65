# From the top of the checkout: docker build -f packaging/container/Dockerfile -t curfew .
FROM mambaorg/micromamba:2 AS micromamba

FROM debian:12-slim AS build
WORKDIR /source
COPY scripts/setup scripts/
RUN scripts/setup binutils ca-certificates
# Debian's GCC and CMake are too old. These come from conda-forge, and the sysroot selects Debian's libraries.
COPY --from=micromamba /bin/micromamba /usr/local/bin/
RUN micromamba create --yes --channel conda-forge --prefix /opt/gcc gcc=16 && \
    micromamba create --yes --channel conda-forge --prefix /opt/cmake cmake=4.4
ENV CC="/opt/gcc/bin/gcc --sysroot=/" PATH=$PATH:/opt/cmake/bin
COPY . .
RUN scripts/build /build && strip /build/curfew

FROM debian:12-slim
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates libhiredis0.14 libjansson4 \
    libnghttp2-14 libsqlite3-0 libssl3 libuv1 libyaml-0-2 && rm -rf /var/lib/apt/lists/*
COPY --from=build /build/curfew /usr/local/bin/
COPY --from=build /source/build/llhttp/usr/share/doc/libllhttp-dev/copyright /usr/share/doc/llhttp/
COPY packaging/container/curfew.yaml /etc/curfew/
USER 65532:65532
EXPOSE 8080 9901
ENTRYPOINT ["curfew"]
CMD ["run", "/etc/curfew/curfew.yaml"]
