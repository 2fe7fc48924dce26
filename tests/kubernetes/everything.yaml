# Turns on each part of the chart that the defaults and Kind's values leave off.
image:
  repository: registry.test:5000/team/space
  digest: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
  pullPolicy: Always
  pullSecrets: [registry]
publicUrl: https://Sandboxes.test/
existingSecret: mine
s3:
  bucket: s3://sandboxes/production
  region: eu-west-1
  endpoint: https://s3.test
  existingSecret: my-s3
settings:
  audit_max_records: 20000000
  busy_timeout: 30s
  egress_private_allow: [10.1.0.0/16, packages.test]
  max_pool_size: 0
  node_lease: 2m
  reserved_memory: null
extraEnv:
  - { name: PGSSLROOTCERT, value: /trust/database.pem }
api: &role
  serviceAccountAnnotations: { example.test/owner: platform }
  podAnnotations: { example.test/owner: platform }
  podLabels: { team: platform }
  priorityClassName: system-cluster-critical
  nodeSelector: { pool: sandboxes }
  tolerations: [{ key: pool, operator: Exists }]
  extraVolumes: [{ name: trust, configMap: { name: trust } }]
  extraVolumeMounts: [{ name: trust, mountPath: /trust, readOnly: true }]
node: *role
autoscaling:
  enabled: true
service:
  type: LoadBalancer
  annotations: { example.test/owner: platform }
ingress:
  enabled: true
  alb:
    certificateArn: arn:aws:acm:eu-west-1:111122223333:certificate/example
    inboundCidrs: [192.0.2.0/24, 198.51.100.0/24]
  annotations: { alb.ingress.kubernetes.io/scheme: internal }
  tlsSecret: wildcard
networkPolicy:
  clients: [{ ipBlock: { cidr: 10.0.0.0/16 } }]
  scrapers: [{ namespaceSelector: { matchLabels: { team: monitoring } } }]
  storageCidrs: [10.2.0.0/16]
  extraNodeEgress: [{ to: [{ ipBlock: { cidr: 10.1.0.0/16 } }] }]
test:
  usePublicUrl: true
  args: []
