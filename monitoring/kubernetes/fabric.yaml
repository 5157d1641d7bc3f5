# The fabric, in three shards, on nodes labelled infiniband-exporter/fabric=true. It needs Kubernetes 1.31, for
# ordinals that start at 1. Change `replicas` and the N of --fabric.shard together.
apiVersion: v1
kind: Service
metadata:
  name: infiniband-exporter-fabric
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
  replicas: 3
  ordinals: {start: 1}
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: infiniband-exporter
      app.kubernetes.io/component: fabric
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9315"
    spec:
      automountServiceAccountToken: false
      nodeSelector:
        infiniband-exporter/fabric: "true"
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: *labels}
      containers:
        - name: exporter
          image: infiniband_exporter:1.0.0
          args: [--fabric.shard=$(SHARD)/3, --collector.hca, --no-collector.host, --no-collector.roce, --state.directory=/state]
          env:
            - name: SHARD
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
          ports:
            - {name: metrics, containerPort: 9315}
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 512Mi}
          securityContext:
            # For /dev/infiniband. With an RDMA device plugin, request its resource and drop this.
            privileged: true
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: state, mountPath: /state}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
