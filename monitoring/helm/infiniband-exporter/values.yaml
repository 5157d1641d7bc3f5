# Build docker/Dockerfile, push it to your registry, and name it here.
image:
  repository: infiniband_exporter
  tag: "" # The chart's appVersion.
  pullSecrets: []

# The host and roce collectors on every node, without privilege.
hosts:
  enabled: true
  args: []
  nodeSelector: {}
  tolerations: [{operator: Exists}]
  # The RDMA MTU is absent unless the pod also requests an RDMA device plugin's resource.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  # An emptyDir outlives a restart of the container, but not the pod. A hostPath must be writable by user 65534.
  stateVolume: {}

# The fabric. It needs Kubernetes 1.31, for ordinals that start at 1.
fabric:
  enabled: true
  # One process reads 20,000 ports in a second. Only a single shard can follow congestion to its root.
  shards: 3
  args: [--collector.hca]
  nodeSelector:
    infiniband-exporter/fabric: "true"
  tolerations: []
  # For /dev/infiniband. With an RDMA device plugin, request its resource and turn this off.
  privileged: true
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  storage: 1Gi
  storageClassName: ""
  # Files for the flags, such as a name map or a cabling plan. Each appears in /config.
  files: {}

# These two need the Prometheus Operator. Its selectors often ask for a label such as `release`.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  scrapeTimeout: 25s
rules:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
