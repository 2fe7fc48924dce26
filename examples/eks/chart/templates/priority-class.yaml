{{- if not .Values.node.priorityClassName }}
# The kubelet evicts pods of low priority first, and the scheduler preempts only those: see
# "Pod Priority and Preemption" in Kubernetes's documents.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: {{ include "space.priorityClass" . }}
  labels:
    {{- include "space.labels" (list . "node") | nindent 4 }}
description: SPACE's nodes, whose sandboxes must move if they are evicted.
# The most that is not critical. At a shutdown, critical pods get only the last 30 s on EKS, and stop
# together with the network. See pkg/kubelet/nodeshutdown in kubernetes/kubernetes.
value: 1000000000
# Or a new node would take the machine of one with a lower priority, instead of waiting for its own.
preemptionPolicy: Never
{{- end }}
