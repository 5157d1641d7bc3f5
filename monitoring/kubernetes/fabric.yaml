# Rendered by scripts/manifests from monitoring/helm/, whose values.yaml explains it. Set `image` to your build.
apiVersion: v1
kind: ConfigMap
metadata:
  name: infiniband-exporter-fabric
data: {"config.yml":"collector.hca: true\ncollector.host: false\ncollector.roce: false\nstate.directory: /state"}
---
apiVersion: v1
kind: Service
metadata:
  name: infiniband-exporter-fabric
  labels:
    app.kubernetes.io/name: infiniband-exporter
    app.kubernetes.io/component: fabric
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: infiniband-exporter
    app.kubernetes.io/component: fabric
  ports:
    - {name: metrics, port: 9315}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: infiniband-exporter-fabric
spec:
  serviceName: infiniband-exporter-fabric
  replicas: 1
  ordinals: {start: 1}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: infiniband-exporter
      app.kubernetes.io/component: fabric
  template:
    metadata:
      labels:
        app.kubernetes.io/name: infiniband-exporter
        app.kubernetes.io/component: fabric
      annotations:
        checksum/files: 0bed4e6b3fafb8757105248f0d2a7acb88558d90b5f8f4f044457012519b0fbf
        prometheus.io/scrape: "true"
        prometheus.io/port: "9315"
    spec:
      automountServiceAccountToken: false
      nodeSelector: {"infiniband-exporter/fabric":"true"}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: infiniband-exporter
              app.kubernetes.io/component: fabric
      containers:
        - args: ["--fabric.shard=$(SHARD)/1"]
          name: exporter
          image: infiniband_exporter:1.1.0
          ports:
            - {name: metrics, containerPort: 9315}
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
          resources: {"limits":{"memory":"512Mi"},"requests":{"cpu":"100m","memory":"128Mi"}}
          env:
            - name: SHARD
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics}
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: config, mountPath: /etc/infiniband_exporter}
            - {name: config, mountPath: /config}
      volumes:
        - name: config
          configMap: {name: infiniband-exporter-fabric}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
