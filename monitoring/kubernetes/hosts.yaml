# The host and roce collectors on every node, without privilege. Build docker/Dockerfile, and set `image` to it.
# The RDMA MTU is absent unless the pod also gets /dev/infiniband/uverbs*, as from an RDMA device plugin.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: infiniband-exporter-host
spec:
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: infiniband-exporter
      app.kubernetes.io/component: host
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9315"
    spec:
      hostNetwork: true # DCB, ethtool and bonds exist only there.
      automountServiceAccountToken: false
      tolerations:
        - operator: Exists
      containers:
        - name: exporter
          image: infiniband_exporter:1.0.0
          args: [--no-collector.switch, --path.sysfs=/host/sys, --state.directory=/state]
          ports:
            - {name: metrics, containerPort: 9315}
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: state, mountPath: /state}
      volumes:
        - name: sys
          hostPath: {path: /sys}
        # It outlives a restart of the container, but not the pod. For that, use a hostPath that user 65534 may write.
        - name: state
          emptyDir: {}
