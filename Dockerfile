# Built on Debian 12, so that libsdp.so can be copied to older systems. Run on Debian 13, whose rdma-core knows newer
# adapters. BASE sets both to one Debian 12 image.
ARG BASE=
ARG BUILD_BASE=${BASE:-debian:bookworm-slim}
ARG RUN_BASE=${BASE:-debian:trixie-slim}

FROM ${BUILD_BASE} AS build
COPY scripts/install-packages scripts/packages.txt /src/scripts/
RUN /src/scripts/install-packages build
COPY . /src
RUN cmake -S /src -B /build -G Ninja -DCMAKE_INSTALL_PREFIX=/usr \
 && cmake --build /build --parallel "$(nproc)" \
 && for part in proxy client; do DESTDIR=/image cmake --install /build --strip --component "$part"; done
# C++ libraries, whose binary interface changes from one Debian release to the next.
RUN mkdir -p /image/usr/local/lib \
 && ldd /image/usr/bin/* | awk '/lib(boost|fmt|spdlog|toml|prometheus|re2)/ { print $3 }' | sort -u | xargs cp -Lt /image/usr/local/lib

FROM ${RUN_BASE}
COPY scripts/install-packages scripts/packages.txt /tmp/scripts/
RUN /tmp/scripts/install-packages "$(grep -q trixie /etc/os-release && echo image-run || echo run)" \
 && rm -rf /tmp/scripts /var/lib/apt/lists/* /var/cache/apt
COPY --from=build /image /
# A named volume that is mounted on the cache's directory takes its owner.
RUN ldconfig && install -d -m 700 -o 65532 -g 65532 /var/cache/sdproxy
USER 65532:65532
ENV SDPROXY_CONFIG=/etc/sdproxy/sdproxy.toml SDPROXY_ADMIN_LISTEN=0.0.0.0:9328
EXPOSE 3128 9328
HEALTHCHECK --interval=10s --timeout=5s CMD ["sdproxy", "health"]
ENTRYPOINT ["sdproxy"]
