{{- if .Values.hosts.enabled }}
{{- $component := list . "host" }}
{{- include "service" $component }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "name" . }}-host
spec:
  selector:
    matchLabels: {{- include "labels" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "labels" $component | nindent 8 }}
      {{- if not .Values.serviceMonitor.enabled }}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9315"}
      {{- end }}
    spec:
      hostNetwork: true # DCB, ethtool and bonds exist only there.
      {{- include "placement" (list . .Values.hosts) | nindent 6 }}
      containers:
        - args: {{ concat (list "--no-collector.switch" "--path.sysfs=/host/sys" "--state.directory=/state") .Values.hosts.args | toJson }}
          {{- include "container" (list . .Values.hosts) | nindent 10 }}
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
          {{- .Values.hosts.stateVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
{{- end }}
