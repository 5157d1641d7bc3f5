{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "name" . }}
  labels: {{ toJson .Values.serviceMonitor.labels }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ include "name" . }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
      scrapeTimeout: {{ .Values.serviceMonitor.scrapeTimeout }}
      {{- if .Values.web.tls }}
      scheme: https
      {{- end }}
      {{- with .Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
      {{- with .Values.serviceMonitor.basicAuth }}
      basicAuth: {{ toJson . }}
      {{- end }}
      relabelings:
        # The rules look for jobs whose names start with "infiniband".
        - sourceLabels: [__meta_kubernetes_service_label_app_kubernetes_io_component]
          targetLabel: job
          replacement: infiniband-$1
{{- end }}
{{- if .Values.rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "name" . }}
  labels: {{ toJson .Values.rules.labels }}
spec: {{- .Files.Get "files/rules.yml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "name" . }}-dashboards
  labels: {{ toJson .Values.dashboards.labels }}
data:
  {{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
  infiniband-{{ base $path }}: {{ $.Files.Get $path | toJson }}
  {{- end }}
{{- end }}
