{{- if .Values.hosts.enabled }}
{{- $component := list . "host" }}
{{- include "service" $component }}
{{- $settings := include "settings" (list (dict "collector.switch" false "path.sysfs" "/host/sys" "path.cgroupfs" "/host/sys/fs/cgroup" "collector.users" .Values.hosts.users) .Values.hosts.config) }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "name" . }}-host
data:
  config.yml: |
    {{- $settings | nindent 4 }}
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
      annotations:
        checksum/files: {{ sha256sum $settings }}
        {{- include "scrapeAnnotations" $component | nindent 8 }}
    spec:
      hostNetwork: true # DCB, ethtool and bonds exist only there.
      {{- if .Values.hosts.users }}
      hostPID: true # The kernel names only the processes that the pod can see.
      {{- end }}
      {{- include "placement" (list . .Values.hosts) | nindent 6 }}
      {{- if not (or .Values.hosts.stateVolume .Values.hosts.privileged) }}
      initContainers: # The kubelet makes the directory for root.
        - name: state
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          command: [chown, -hR, "65534", /state]
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: state, mountPath: /state}
      {{- end }}
      containers:
        - args: {{ concat (include "webFlags" $component | fromJsonArray) .Values.hosts.args | default list | toJson }}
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
            - {name: config, mountPath: /etc/infiniband_exporter}
            - {name: state, mountPath: /state}
      {{- if .Values.hosts.users }}
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
      {{- end }}
      {{- if .Values.web.secretName }}
            - {name: web, mountPath: /web, readOnly: true}
      {{- end }}
      volumes:
      {{- with .Values.web.secretName }}
        - name: web
          secret: {secretName: {{ . }}}
      {{- end }}
        - name: config
          configMap: {name: {{ include "name" . }}-host}
        - name: sys
          hostPath: {path: /sys}
      {{- if .Values.hosts.users }}
        - name: pod-logs
          hostPath: {path: {{ .Values.hosts.podLogsPath }}}
      {{- end }}
        - name: state
          {{- .Values.hosts.stateVolume | default (dict "hostPath" (dict "path" .Values.hosts.statePath "type" "DirectoryOrCreate")) | toYaml | nindent 10 }}
{{- end }}
