# sdproxy, Prometheus and Grafana: `docker compose -f etc/compose.yaml up`, then open http://localhost:3000.
# All three use the host's network, which both RDMA addresses and the local transport need.
services:
  sdproxy:
    build: ..
    image: sdproxy
    network_mode: host
    read_only: true
    cap_drop: [ALL]
    restart: unless-stopped
    stop_grace_period: 30s
    environment:
      SDPROXY_ADMIN_LISTEN: 127.0.0.1:9328
      SDPROXY_CACHE_DISK_PATH: /var/cache/sdproxy
    ulimits:
      memlock: -1
      nofile: 1048576
    # On a host with an RDMA device:
    # devices: [/dev/infiniband]
    volumes:
      - ./sdproxy.toml:/etc/sdproxy/sdproxy.toml:ro
      - cache:/var/cache/sdproxy

  prometheus:
    image: prom/prometheus
    network_mode: host
    command: [--config.file=/etc/prometheus/prometheus.yml, --web.listen-address=127.0.0.1:9090]
    volumes:
      - ./prometheus:/etc/prometheus:ro

  grafana:
    image: grafana/grafana
    network_mode: host
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboard.json:ro

volumes:
  cache:
