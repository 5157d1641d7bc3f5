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

{{- define "container" -}}
{{- $root := index . 0 }}{{ $values := index . 1 -}}
name: exporter
image: {{ $root.Values.image.repository }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}
ports:
  - {name: metrics, containerPort: 9315}
livenessProbe:
  httpGet: {path: /-/healthy, port: metrics}
resources: {{ toJson $values.resources }}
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
    - {name: metrics, port: 9315}
{{- end }}
