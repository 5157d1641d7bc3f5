{{- define "name" -}}
{{ ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 45 | trimSuffix "-" }}
{{- end }}

{{/* Takes the root and a component. The usual release keeps the selector of the plain manifests, which cannot change. */}}
{{- define "labels" -}}
{{- $root := index . 0 -}}
app.kubernetes.io/name: {{ include "name" $root }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{/* Takes the root and a component's values. */}}
{{- define "placement" -}}
{{- $root := index . 0 }}{{ $values := index . 1 -}}
automountServiceAccountToken: false
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with $values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with $values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "port" -}}
{{ ternary 9316 9315 (and (eq (index . 1) "fabric") (index . 0).Values.fabric.hostNetwork) }}
{{- end }}

{{/* Takes the same. Gives a JSON list of flags. */}}
{{- define "webFlags" -}}
{{- $flags := list }}
{{- if ne (include "port" .) "9315" }}{{ $flags = append $flags (printf "--web.listen-address=:%s" (include "port" .)) }}{{ end }}
{{- if (index . 0).Values.web.secretName }}{{ $flags = append $flags "--web.config.file=/web/web.yml" }}{{ end }}
{{- toJson $flags }}
{{- end }}

{{/* Takes the root and a route. */}}
{{- define "probe" -}}
{{- $web := (index . 0).Values.web }}
{{- if and (or $web.tls $web.authentication) (not $web.secretName) }}{{ fail "web.tls and web.authentication need web.secretName" }}{{ end }}
{{- if and $web.secretName (not (or $web.tls $web.authentication)) }}{{ fail "with web.secretName, set web.tls or web.authentication, so that the probes can follow" }}{{ end }}
{{- if and $web.authentication (not $web.probeCredentials) -}}
tcpSocket: {port: metrics}
{{- else -}}
httpGet: {path: {{ index . 1 }}, port: metrics
  {{- if $web.tls }}, scheme: HTTPS{{ end }}
  {{- with $web.probeCredentials }}, httpHeaders: [{name: Authorization, value: "Basic {{ b64enc . }}"}]{{ end }}}
{{- end }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "scrapeAnnotations" -}}
prometheus.io/scrape: {{ not (index . 0).Values.serviceMonitor.enabled | quote }}
prometheus.io/port: {{ include "port" . | quote }}
{{- if (index . 0).Values.web.tls }}
prometheus.io/scheme: https
{{- end }}
{{- end }}

{{/* Takes the root, a component's values and its name. */}}
{{- define "container" -}}
{{- $root := index . 0 }}{{ $values := index . 1 -}}
name: exporter
image: {{ $root.Values.image.repository }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}
ports:
  - {name: metrics, containerPort: {{ include "port" (list $root (index . 2)) }}}
livenessProbe:
  {{ include "probe" (list $root "/-/healthy") }}
resources: {{ toJson $values.resources }}
{{- end }}

{{/* Takes a component's fixed settings and those of the values. Gives its config.yml. */}}
{{- define "settings" -}}
{{ mergeOverwrite (dict "state.directory" "/state") (index . 0) (index . 1) | toYaml }}
{{- end }}

{{- define "service" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "name" (index . 0) }}-{{ index . 1 }}
  labels: {{- include "labels" . | nindent 4 }}
spec:
  clusterIP: None
  selector: {{- include "labels" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ include "port" . }}}
{{- end }}
