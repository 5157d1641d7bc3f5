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
      annotations: {{- include "scrapeAnnotations" $component | nindent 8 }}
    spec:
      hostNetwork: true # DCB, ethtool and bonds exist only there.
      {{- include "placement" (list . .Values.hosts) | nindent 6 }}
      containers:
        - args: {{ concat (list "--no-collector.switch" "--path.sysfs=/host/sys" "--state.directory=/state") (include "webFlags" $component | fromJsonArray) .Values.hosts.args | toJson }}
          {{- include "container" (list . .Values.hosts "host") | nindent 10 }}
          securityContext:
            {{- if .Values.hosts.privileged }}
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
            {{- else }}
            runAsNonRoot: true
            runAsUser: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            {{- end }}
          volumeMounts:
            - {name: sys, mountPath: /host/sys, readOnly: true}
            - {name: state, mountPath: /state}
      {{- if .Values.web.secretName }}
            - {name: web, mountPath: /web, readOnly: true}
      {{- end }}
      volumes:
      {{- with .Values.web.secretName }}
        - name: web
          secret: {secretName: {{ . }}}
      {{- end }}
        - name: sys
          hostPath: {path: /sys}
        - name: state
          {{- .Values.hosts.stateVolume | default (dict "emptyDir" dict) | toYaml | nindent 10 }}
{{- end }}
