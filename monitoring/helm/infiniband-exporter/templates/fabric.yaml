{{- if .Values.fabric.enabled }}
{{- $component := list . "fabric" }}
{{- include "service" $component }}
{{- $settings := include "settings" (list (dict "collector.host" false "collector.roce" false) .Values.fabric.config) }}
{{- $files := merge (dict "config.yml" $settings) .Values.fabric.files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "name" . }}-fabric
data: {{ toJson $files }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "name" . }}-fabric
spec:
  serviceName: {{ include "name" . }}-fabric
  replicas: {{ .Values.fabric.shards }}
  ordinals: {start: 1}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "labels" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "labels" $component | nindent 8 }}
      annotations:
        checksum/files: {{ toJson $files | sha256sum }}
        {{- include "scrapeAnnotations" $component | nindent 8 }}
    spec:
      {{- if .Values.fabric.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- include "placement" (list . .Values.fabric) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "labels" $component | nindent 14 }}
      containers:
        - args: {{ concat (list (printf "--fabric.shard=$(SHARD)/%d" (int .Values.fabric.shards))) (include "webFlags" $component | fromJsonArray) .Values.fabric.args | toJson }}
          {{- include "container" (list . .Values.fabric "fabric") | nindent 10 }}
          env:
            - name: SHARD
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}
          readinessProbe:
            {{ include "probe" (list . "/-/ready") }}
          securityContext:
            privileged: {{ .Values.fabric.privileged }}
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: state, mountPath: /state}
      {{- if .Values.web.secretName }}
            - {name: web, mountPath: /web, readOnly: true}
      {{- end }}
            - {name: config, mountPath: /etc/infiniband_exporter}
            - {name: config, mountPath: /config}
      volumes:
      {{- with .Values.web.secretName }}
        - name: web
          secret: {secretName: {{ . }}}
      {{- end }}
        - name: config
          configMap: {name: {{ include "name" . }}-fabric}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.fabric.storageClassName }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.fabric.storage }}}
{{- end }}
