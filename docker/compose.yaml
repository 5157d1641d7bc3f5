# The exporter, Prometheus with the rules, and Grafana with the dashboards:
#   UMAD_GID=$(stat -c %g /dev/infiniband/umad0) docker compose -f docker/compose.yaml up -d
services:
  exporter:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    user: infiniband_exporter
    group_add: ["${UMAD_GID:?the group that owns /dev/infiniband/umad0}"]
    command: [--state.directory=/var/lib/infiniband_exporter]
    volumes: [state:/var/lib/infiniband_exporter]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    devices: [/dev/infiniband/umad0]
    ports: ["9315:9315"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v2.53.0
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../monitoring/prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:11.1.0
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/infiniband.yml:ro
      - ../monitoring/grafana:/etc/grafana/infiniband:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

volumes:
  state:
  prometheus:
  grafana:
