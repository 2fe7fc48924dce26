{{- /*
Amazon's CNI does not add rules up. Only the longest range that holds an address counts, and a range
under `except` refuses everything but what a rule allows for that range or a longer one. So a rule
with no `to` never reaches a private address from a node, and each has a twin that names the ranges.
See pkg/fwruleprocessor/fw_rule_processor.go in aws/aws-network-policy-agent.

The rules with no `to` stay for Cilium, where an ipBlock matches neither a pod nor a machine. See
Documentation/security/policy/layer3.rst in cilium/cilium.
*/}}
{{- define "space.privateRanges" -}}
10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.168.0.0/16
{{- end }}

{{- /* Takes a list of ranges, and means the private ones by an empty list. */}}
{{- define "space.ipBlocks" -}}
{{- $blocks := list }}
{{- range . | default (include "space.privateRanges" . | splitList " ") }}
  {{- $blocks = append $blocks (dict "ipBlock" (dict "cidr" .)) }}
{{- end }}
{{- toYaml $blocks }}
{{- end }}

{{- /* Egress to the database or an S3 server. Takes (list $ PORT). */}}
{{- define "space.toStorage" -}}
{{- $ranges := (first .).Values.networkPolicy.storageCidrs }}
{{- $port := int (last .) -}}
- ports: [{ port: {{ $port }}, protocol: TCP }]
  to:
    {{- include "space.ipBlocks" $ranges | nindent 4 }}
{{- if not $ranges }}
- ports: [{ port: {{ $port }}, protocol: TCP }]
  {{- if eq $port 80 }}
  to: [{ namespaceSelector: {} }] # Any address would include the metadata service.
  {{- end }}
{{- end }}
{{- end }}

{{- define "space.dnsAndDatabase" -}}
- ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
- ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
  to:
    {{- include "space.ipBlocks" list | nindent 4 }}
    # A DNS cache on the machine, or the VPC's resolver.
    - ipBlock: { cidr: 169.254.0.0/16, except: [169.254.169.254/32] }
{{- $inUrl := regexFind "^[^/]+//[^/?]+" (.Values.databaseUrl | default "") | regexFind ":[0-9]+$" | trimPrefix ":" }}
{{- range list (.Values.networkPolicy.databasePort | int | toString) $inUrl | compact | uniq }}
{{ include "space.toStorage" (list $ .) }}
{{- end }}
{{- end }}

{{- /* An empty `from` would admit everyone. See NetworkPolicyIngressRule in Kubernetes's API. */}}
{{- define "space.fromScrapers" -}}
{{- with .Values.networkPolicy.scrapers -}}
- ports: [{ port: 7702, protocol: TCP }]
  from:
    {{- toYaml . | nindent 4 }}
{{- end }}
{{- end }}

{{- with .Values.networkPolicy }}
{{- if .enabled }}
# Probes need no rule: a pod's own machine can always reach it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "space.metadata" (list $ "api") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "space.selector" (list $ "api") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 7700, protocol: TCP }]
      {{- with .clients }}
      from:
        - podSelector:
            matchLabels:
              {{- include "space.selector" (list $ "test") | nindent 14 }}
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- if $.Values.autoscaling.enabled }}
    - ports: [{ port: 7702, protocol: TCP }]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote $.Values.autoscaling.kedaNamespace }}
    {{- end }}
    {{- include "space.fromScrapers" $ | nindent 4 }}
  egress:
    {{- include "space.dnsAndDatabase" $ | nindent 4 }}
    - ports: [{ port: 7701, protocol: TCP }]
      to:
        - podSelector:
            matchLabels:
              {{- include "space.selector" (list $ "node") | nindent 14 }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "space.metadata" (list $ "node") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "space.selector" (list $ "node") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{ port: 7701, protocol: TCP }]
      from:
        - podSelector:
            matchLabels:
              {{- include "space.selector" (list $ "api") | nindent 14 }}
    {{- include "space.fromScrapers" $ | nindent 4 }}
  egress:
    {{- include "space.dnsAndDatabase" $ | nindent 4 }}
    # Amazon's S3, and sandboxes' traffic, which leaves through the gateway in this pod. The gateway
    # refuses private addresses and the metadata service; this refuses them a second time.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: {{ append (include "space.privateRanges" . | splitList " ") "169.254.0.0/16" | toJson }}
    {{- if not (or $.Values.s3.existingSecret $.Values.s3.accessKeyId) }}
    # The EKS Pod Identity agent.
    - ports: [{ port: 80, protocol: TCP }]
      to:
        - ipBlock: { cidr: 169.254.170.23/32 }
    {{- end }}
    {{- with $.Values.s3.endpoint }}
    {{- $port := regexFind ":[0-9]+$" (urlParse .).host | trimPrefix ":" }}
    # An S3 server of your own.
    {{- include "space.toStorage" (list $ ($port | default (ternary 443 80 (hasPrefix "https:" .)))) | nindent 4 }}
    {{- end }}
    {{- range .extraNodeEgress }}
    {{- list . | toYaml | nindent 4 }}
    {{- if or (not .to) (has (dict "ipBlock" (dict "cidr" "0.0.0.0/0")) .to) }}
    {{- list (set (deepCopy .) "to" (include "space.ipBlocks" list | fromYamlArray)) | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- end }}
