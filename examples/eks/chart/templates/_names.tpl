{{/* Each takes (list $ COMPONENT). Objects are named <release>-<component>. */}}

{{- define "space.selector" -}}
app.kubernetes.io/name: space
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "space.labels" -}}
{{- $ := first . -}}
{{ include "space.selector" . }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $.Chart.Name $.Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "space.metadata" -}}
{{- $ := first . -}}
name: {{ $.Release.Name }}-{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "space.labels" . | nindent 2 }}
{{- end }}

{{/* Takes $. A class is in no namespace, so each release has its own. */}}
{{- define "space.priorityClass" -}}
space.{{ .Release.Namespace }}.{{ .Release.Name }}
{{- end }}
