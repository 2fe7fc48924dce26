{{/* The parts that pods share. */}}

{{- define "space.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
image: {{ printf "%s@%s" .repository .digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" .repository (.tag | default $.Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/*
Takes (list $ ROLE CREDENTIALS). The chart's version is not among the labels, because a new
version alone is no reason to move every sandbox.
*/}}
{{- define "space.podMetadata" -}}
{{- $role := get (first .).Values (index . 1) -}}
labels:
  {{- mergeOverwrite (deepCopy $role.podLabels) (include "space.selector" (initial .) | fromYaml) | toYaml | nindent 2 }}
annotations:
  # Variables are read at the start only, so new credentials need new pods.
  space.dev/credentials: {{ last . | toJson | sha256sum | quote }}
  {{- with $role.podAnnotations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Takes (list $ ROLE). */}}
{{- define "space.pod" -}}
{{- $values := (first .).Values -}}
{{- $role := get $values (last .) -}}
automountServiceAccountToken: false
# A Service whose name starts with "space" would set SPACE_* variables.
enableServiceLinks: false
# By default a name with under five dots is first tried in each of the cluster's search domains. Now
# they come last, so SERVICE.NAMESPACE still resolves. See `ndots` in resolv.conf(5).
dnsConfig:
  options: [{ name: ndots, value: "1" }]
nodeSelector:
  {{- merge (deepCopy ($role.nodeSelector | default dict)) (dict "kubernetes.io/arch" "amd64") | toYaml | nindent 2 }}
{{- with $role.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $role.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What the Pod Security Standards call restricted. */}}
{{- define "space.unprivileged" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{/*
Takes the seconds that a start may last. /health stays 200 while the database is away, so an outage
restarts nothing. A process that hangs is killed in about 35 s: within the default lease of 4 minutes,
so that the next one still has the node's sandboxes.
*/}}
{{- define "space.probes" -}}
startupProbe:
  httpGet: { path: /health, port: status }
  periodSeconds: 1
  timeoutSeconds: 2
  failureThreshold: {{ int . }}
readinessProbe:
  httpGet: { path: /health, port: status }
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  httpGet: { path: /health, port: status }
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 6
  terminationGracePeriodSeconds: 5
{{- end }}
