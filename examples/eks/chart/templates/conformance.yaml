{{- /* With a dot in it, the name would be tried outside the cluster first. */ -}}
{{- $service := printf "http://%s-api:7700" .Release.Name -}}
# What `helm test` runs. The pod stays afterwards, for its log.
apiVersion: v1
kind: Pod
metadata:
  {{- include "space.metadata" (list . "test") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "space.pod" (list . "api") | nindent 2 }}
  serviceAccountName: {{ .Release.Name }}-api
  restartPolicy: Never
  containers:
    - name: conformance
      {{- include "space.image" . | nindent 6 }}
      command:
        - sh
        - -ec
        - exports=`space env`; eval "$exports"; exec space conformance "$@"
        - sh
      args:
        {{- if .Values.test.usePublicUrl }}
        - --url={{ .Values.publicUrl }}
        {{- else }}
        - --url={{ $service }}
        - --sandbox-url={{ $service }}
        {{- end }}
        - --output=/tmp/report
        {{- range .Values.test.args }}
        - {{ quote . }}
        {{- end }}
      env:
        - { name: HOME, value: /tmp }
        {{- include "space.environment" . | nindent 8 }}
      {{- include "space.unprivileged" . | nindent 6 }}
      resources:
        requests: { cpu: 250m, memory: 512Mi }
      volumeMounts:
        - { name: scratch, mountPath: /tmp }
        {{- with .Values.api.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - { name: scratch, emptyDir: {} }
    {{- with .Values.api.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
