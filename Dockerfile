ARG BASE=debian:bookworm-slim

FROM ${BASE} AS build
COPY scripts/install-packages scripts/packages.txt /src/scripts/
RUN /src/scripts/install-packages build
COPY . /src
RUN cmake -S /src -B /build -G Ninja -DCMAKE_INSTALL_PREFIX=/usr \
 && cmake --build /build --parallel "$(nproc)" \
 && for part in proxy client; do DESTDIR=/image cmake --install /build --strip --component "$part"; done

FROM ${BASE}
COPY scripts/install-packages scripts/packages.txt /tmp/scripts/
RUN /tmp/scripts/install-packages run && rm -rf /tmp/scripts /var/lib/apt/lists/* /var/cache/apt
COPY --from=build /image /
USER 65532:65532
ENV SDPROXY_CONFIG=/etc/sdproxy/sdproxy.toml SDPROXY_ADMIN_LISTEN=0.0.0.0:9328
EXPOSE 3128 9328
HEALTHCHECK --interval=10s --timeout=5s CMD ["sdproxy", "health"]
ENTRYPOINT ["sdproxy"]
