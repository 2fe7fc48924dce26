{{- /* One file, because a key that is generated must be generated once for all who need it. */}}
{{- $credentials := dict }}
{{- with .Values.databaseUrl }}
  {{- $_ := set $credentials "database-url" (b64enc .) }}
{{- end }}
{{- if .Values.s3.accessKeyId }}
  {{- $_ := set $credentials "access-key-id" (b64enc .Values.s3.accessKeyId) }}
  {{- $_ := set $credentials "secret-access-key" (b64enc .Values.s3.secretAccessKey) }}
{{- end }}
{{- with $credentials }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "space.metadata" (list $ "credentials") | nindent 2 }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}

{{- if not .Values.existingSecret }}
{{- $name := print .Release.Name "-cluster-key" }}
{{- $stored := lookup "v1" "Secret" .Release.Namespace $name | dig "data" "cluster-key" "" | b64dec }}
{{- $key := .Values.clusterKey | default $stored | default (randAlphaNum 64) }}
{{- if and $stored (ne $key $stored) }}
  {{- fail (printf "clusterKey is not the key in the Secret %s, and a new key would lose every stored secret and token. Leave it empty; or, for a new database or after `space keys rotate cluster`, delete that Secret first." $name) }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "space.metadata" (list . "cluster-key") | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
# `helm template` cannot look the old key up, and makes another. Applying that must fail.
immutable: true
data:
  cluster-key: {{ b64enc $key | quote }}
{{- if .Values.migration.enabled }}
---
# The migration runs before the Secrets above are updated, so it has its own with the new values.
apiVersion: v1
kind: Secret
metadata:
  {{- include "space.metadata" (list . "migration") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  database-url: {{ b64enc .Values.databaseUrl | quote }}
  cluster-key: {{ b64enc $key | quote }}
{{- end }}
{{- end }}
