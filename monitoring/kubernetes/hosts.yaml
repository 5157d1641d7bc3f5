# Rendered by scripts/manifests from monitoring/helm/, whose values.yaml explains it. Set `image` to your build.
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
        prometheus.io/scrape: "true"
        prometheus.io/port: "9315"
    spec:
      hostNetwork: true # DCB, ethtool and bonds exist only there.
      automountServiceAccountToken: false
      tolerations: [{"operator":"Exists"}]
      containers:
        - args: ["--no-collector.switch","--path.sysfs=/host/sys","--state.directory=/state"]
          name: exporter
          image: infiniband_exporter:1.0.0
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
            - {name: state, mountPath: /state}
      volumes:
        - name: sys
          hostPath: {path: /sys}
        - name: state
          emptyDir: {}
