{{- $api := .Values.api -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "space.metadata" (list . "api") | nindent 2 }}
spec:
  replicas: {{ $api.replicas }}
  strategy:
    rollingUpdate: { maxSurge: 25%, maxUnavailable: 0 }
  selector:
    matchLabels:
      {{- include "space.selector" (list . "api") | nindent 6 }}
  template:
    metadata:
      {{- include "space.podMetadata" (list . "api" .Values.databaseUrl) | nindent 6 }}
    spec:
      {{- include "space.pod" (list . "api") | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}-api
      terminationGracePeriodSeconds: {{ add $api.preStopSeconds $api.drainSeconds 10 }}
      # Both rules count only the pods of one revision, since those of the last are about to go.
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "space.selector" (list . "api") | nindent 14 }}
      # As a second constraint, this would be ignored wherever machines have no zone.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                matchLabelKeys: [pod-template-hash]
                labelSelector:
                  matchLabels:
                    {{- include "space.selector" (list . "api") | nindent 20 }}
      containers:
        - name: api
          {{- include "space.image" . | nindent 10 }}
          args:
            - serve
            - --role=api
            - --listen=0.0.0.0:7700
            - --status-listen=0.0.0.0:7702
            - --drain-timeout={{ $api.drainSeconds }}
          env:
            {{- include "space.environment" . | nindent 12 }}
          ports:
            - { name: http, containerPort: 7700 }
            - { name: status, containerPort: 7702 }
          {{- /* The first replica may have a migration to wait for. */}}
          {{- include "space.probes" .Values.migration.timeoutSeconds | nindent 10 }}
          lifecycle:
            preStop:
              sleep: { seconds: {{ $api.preStopSeconds }} }
          {{- include "space.unprivileged" . | nindent 10 }}
          resources:
            {{- toYaml $api.resources | nindent 12 }}
          {{- with $api.extraVolumeMounts }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $api.extraVolumes }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
