apiVersion: 1
providers:
  - name: InfiniBand
    folder: InfiniBand
    options:
      path: /etc/grafana/infiniband
