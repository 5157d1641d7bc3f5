# Rendered by scripts/manifests from monitoring/helm/, whose values.yaml explains it. Set `image` to your build.
apiVersion: v1
kind: ConfigMap
metadata:
  name: infiniband-exporter-host
data:
  config.yml: |
    collector.switch: false
    collector.users: true
    path.cgroupfs: /host/sys/fs/cgroup
    path.sysfs: /host/sys
    state.directory: /state
---
apiVersion: v1
kind: Service
metadata:
  name: infiniband-exporter-host
  labels:
    app.kubernetes.io/name: infiniband-exporter
    app.kubernetes.io/component: host
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: infiniband-exporter
    app.kubernetes.io/component: host
  ports:
    - {name: metrics, port: 9315}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: infiniband-exporter-host
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: infiniband-exporter
      app.kubernetes.io/component: host
  template:
    metadata:
      labels:
        app.kubernetes.io/name: infiniband-exporter
        app.kubernetes.io/component: host
      annotations:
        checksum/files: 7217e27608f0c0b4afa7444b85d9b551d343c3e2b13a605d1af5976d09f1faba
        prometheus.io/scrape: "true"
        prometheus.io/port: "9315"
    spec:
      hostNetwork: true # DCB, ethtool and bonds exist only there.
      hostPID: true # The kernel names only the processes that the pod can see.
      automountServiceAccountToken: false
      tolerations: [{"operator":"Exists"}]
      initContainers: # The kubelet makes the directory for root.
        - name: state
          image: infiniband_exporter:1.1.0
          command: [chown, -hR, "65534", /state]
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: state, mountPath: /state}
      containers:
        - args: []
          name: exporter
          image: infiniband_exporter:1.1.0
          ports:
            - {name: metrics, containerPort: 9315}
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
          resources: {"limits":{"memory":"128Mi"},"requests":{"cpu":"10m","memory":"32Mi"}}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: config, mountPath: /etc/infiniband_exporter}
            - {name: state, mountPath: /state}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
      volumes:
        - name: config
          configMap: {name: infiniband-exporter-host}
        - name: sys
          hostPath: {path: /sys}
        - name: pod-logs
          hostPath: {path: /var/log/pods}
        - name: state
          hostPath:
            path: /var/lib/infiniband_exporter-pod
            type: DirectoryOrCreate
