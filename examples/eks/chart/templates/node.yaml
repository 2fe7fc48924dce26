{{- $node := .Values.node -}}
{{- $credentials := list .Values.databaseUrl .Values.s3.accessKeyId .Values.s3.secretAccessKey -}}
{{- /*
With autoscaling the count is not the chart's to set. But if the chart has ever set it, leaving it
out would reset it to 1 and drain the other nodes, so from then on it is copied.
*/ -}}
{{- $replicas := $node.replicas -}}
{{- $setsReplicas := not .Values.autoscaling.enabled -}}
{{- if .Values.autoscaling.enabled -}}
  {{- $live := lookup "apps/v1" "Deployment" .Release.Namespace (print .Release.Name "-node") -}}
  {{- if dig "metadata" "annotations" "space.dev/chart-sets-replicas" "" $live -}}
    {{- $setsReplicas = true -}}
    {{- $replicas = $live.spec.replicas -}}
  {{- end -}}
{{- end -}}
# Not a DaemonSet: a pod that finds no free machine is what makes Karpenter add one.
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "space.metadata" (list . "node") | nindent 2 }}
  {{- if $setsReplicas }}
  annotations:
    space.dev/chart-sets-replicas: "true"
  {{- end }}
spec:
  {{- if $setsReplicas }}
  replicas: {{ $replicas }}
  {{- end }}
  strategy:
    rollingUpdate:
      maxSurge: {{ ternary 1 0 $node.surge }}
      maxUnavailable: {{ ternary 0 1 $node.surge }}
  # One step of a rollout: a drain, a new machine and its first start.
  progressDeadlineSeconds: {{ add $node.drainSeconds 1200 $node.startupSeconds }}
  selector:
    matchLabels:
      {{- include "space.selector" (list . "node") | nindent 6 }}
  template:
    metadata:
      {{- include "space.podMetadata" (list . "node" $credentials) | nindent 6 }}
    spec:
      {{- include "space.pod" (list . "node") | nindent 6 }}
      {{- if not $node.priorityClassName }}
      priorityClassName: {{ include "space.priorityClass" . }}
      {{- end }}
      serviceAccountName: {{ .Release.Name }}-node
      # SIGTERM starts the drain, so there is no preStop hook.
      terminationGracePeriodSeconds: {{ add $node.drainSeconds 60 }}
      # In a pid namespace of the pod's own, every sandbox would die with the server.
      hostPID: true
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            # Of any release, in any namespace: a node counts on all of its machine's memory.
            - topologyKey: kubernetes.io/hostname
              namespaceSelector: {}
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: space
                  app.kubernetes.io/component: node
      containers:
        - name: node
          {{- include "space.image" . | nindent 10 }}
          args:
            - serve
            - --role=node
            - --listen=0.0.0.0:7701
            - --status-listen=0.0.0.0:7702
            - --advertise=$(POD_IP)
            - --node-name=$(NODE_NAME)
            - --drain-timeout={{ $node.drainSeconds }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: { fieldPath: status.podIP }
            - name: NODE_NAME
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
            - name: SPACE_RUNTIME
              value: {{ $node.runtime }}
            # The same path as on the machine, because the sandboxes' cgroup is named after it.
            - name: SPACE_DATA_DIR
              value: {{ quote $node.hostPaths.data }}
            {{- include "space.s3Environment" . | nindent 12 }}
            {{- include "space.environment" . | nindent 12 }}
          ports:
            - { name: node, containerPort: 7701 }
            - { name: status, containerPort: 7702 }
          {{- include "space.probes" $node.startupSeconds | nindent 10 }}
          securityContext:
            # This also leaves the container in the machine's cgroup namespace.
            privileged: true
            runAsUser: 0
          resources:
            {{- toYaml $node.resources | nindent 12 }}
          # The default is in /dev, which here is the machine's.
          terminationMessagePath: /tmp/termination-log
          volumeMounts:
            # The next container needs the images that this one mounts below it.
            - name: data
              mountPath: {{ quote $node.hostPaths.data }}
              mountPropagation: Bidirectional
            # Sandboxes have a cgroup beside the kubelet's, which outlives the pod's.
            - { name: cgroups, mountPath: /sys/fs/cgroup }
            # Which user ids the machine's sandboxes hold.
            - { name: claims, mountPath: /run/space-sandbox }
            # A privileged container has /dev/kvm anyway, but no loop device made after its start.
            - { name: devices, mountPath: /dev }
            {{- with $node.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: data
          hostPath: { path: {{ quote $node.hostPaths.data }}, type: DirectoryOrCreate }
        - name: cgroups
          hostPath: { path: /sys/fs/cgroup, type: Directory }
        - name: claims
          hostPath: { path: /run/space-sandbox, type: DirectoryOrCreate }
        - name: devices
          hostPath: { path: {{ quote $node.hostPaths.devices }}, type: Directory }
        {{- with $node.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
