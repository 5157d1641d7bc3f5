{{- if .Values.fabric.enabled }}
{{- $component := list . "fabric" }}
{{- include "service" $component }}
{{- with .Values.fabric.files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "name" $ }}-fabric
data: {{ toJson . }}
{{- end }}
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
        {{- with .Values.fabric.files }}
        checksum/files: {{ toJson . | sha256sum }}
        {{- end }}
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
        - args: {{ concat (list (printf "--fabric.shard=$(SHARD)/%d" (int .Values.fabric.shards)) "--no-collector.host" "--no-collector.roce" "--state.directory=/state") (include "webFlags" $component | fromJsonArray) .Values.fabric.args | toJson }}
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
      {{- if .Values.fabric.files }}
            - {name: config, mountPath: /config}
      {{- end }}
      {{- if or .Values.fabric.files .Values.web.secretName }}
      volumes:
      {{- end }}
      {{- with .Values.web.secretName }}
        - name: web
          secret: {secretName: {{ . }}}
      {{- end }}
      {{- if .Values.fabric.files }}
        - name: config
          configMap: {name: {{ include "name" . }}-fabric}
      {{- end }}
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
