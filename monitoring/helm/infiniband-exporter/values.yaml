# Build docker/Dockerfile, push it to your registry, and name it here.
image:
  repository: infiniband_exporter
  tag: "" # The chart's appVersion.
  pullSecrets: []

# The host and roce collectors on every node, without privilege.
hosts:
  enabled: true
  # Keys of --config.file, such as `findings.expect-ports: 8`. Commands in the pod read them too. `args` overrule them.
  config: {}
  args: []
  nodeSelector: {}
  tolerations: [{operator: Exists}]
  # The RDMA MTU is absent unless the pod also requests an RDMA device plugin's resource.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 128Mi}
  # The memory is kept on the node, so that a new pod still knows a lost adapter. `stateVolume` takes another volume,
  # which user 65534 must be able to write.
  statePath: /var/lib/infiniband_exporter-pod
  stateVolume: {}
  # Names the pods that use each adapter. That takes the host's PID namespace, and the names of the kubelet's folders of logs.
  users: true
  podLogsPath: /var/log/pods
  # Runs it as root in a privileged container, for the kernel log, the PCIe switches' ACS, and --collector.cable.
  privileged: false

# The fabric. It needs Kubernetes 1.31, for ordinals that start at 1.
fabric:
  enabled: true
  # One process reads 20,000 ports in a second. Only a single shard can follow congestion to its root.
  shards: 1
  config:
    collector.hca: true
  args: []
  nodeSelector:
    infiniband-exporter/fabric: "true"
  tolerations: []
  # For /dev/infiniband. With an RDMA device plugin, request its resource and turn this off.
  privileged: true
  # Needed where RDMA namespaces are exclusive (`rdma system` says so). It then listens on 9316, beside the hosts' pod.
  hostNetwork: false
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  storage: 1Gi
  storageClassName: ""
  # Files that `config` names, such as a name map or a cabling plan. Each appears beside it, and in /config.
  files: {}

# TLS and passwords, for all pods. The other values here must say what the Secret's web.yml does.
web:
  # A Secret with web.yml and the files that it names. It appears in /web.
  secretName: ""
  tls: false
  # Set it if web.yml asks for a password or a client certificate. The kubelet's probes then only open a connection.
  authentication: false
  # "user:password" of web.yml, for probes that ask the routes. It is visible in the pods' specification.
  probeCredentials: ""

# These two need the Prometheus Operator. Its selectors often ask for a label such as `release`.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  scrapeTimeout: 25s
  # As the Prometheus Operator takes them. They go with web.tls and web.authentication.
  tlsConfig: {}
  basicAuth: {}
rules:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
