# Required: image.repository, publicUrl, s3.bucket, and either existingSecret or databaseUrl.

image:
  repository: "" # Where you pushed the image that the Dockerfile builds.
  tag: "" # The chart's appVersion, if empty.
  digest: "" # sha256:..., in place of the tag.
  pullPolicy: IfNotPresent
  pullSecrets: [] # Names of Secrets.

# What clients use, such as https://sandboxes.example.com. A sandbox's ports are at
# {port}-{id}.sandboxes.example.com, so DNS and the certificate need the wildcard too.
publicUrl: ""

# A Secret of yours with the keys `database-url` and `cluster-key`, in place of the next two.
existingSecret: ""
databaseUrl: "" # postgresql://USER:PASSWORD@HOST/DATABASE
# 32 characters or more. If empty, one is generated, and kept through upgrades and uninstalls.
clusterKey: ""

# Only nodes use S3. With no credentials here, they take those of their service account,
# <release>-node.
s3:
  bucket: "" # s3://NAME or s3://NAME/PREFIX
  region: ""
  endpoint: "" # The URL of an S3 server other than Amazon's.
  existingSecret: "" # With the keys `access-key-id` and `secret-access-key`.
  accessKeyId: ""
  secretAccessKey: ""

# Settings of docs/configuration.md, by their names in a TOML file. Both roles get them all.
settings:
  # Kubernetes does not count sandboxes' memory. This keeps them clear of the kubelet, the
  # machine's other pods and the threshold for eviction.
  reserved_memory: 4GiB
  # Public templates to build once the nodes are up, such as [code-interpreter-v1, desktop]. The
  # others are built at their first use.
  prebuild: []

# More variables for every container, as in a pod: for a setting that holds a password, say.
extraEnv: []

api:
  replicas: 2
  # A replica that is told to stop serves on for this long, while load balancers learn of it.
  preStopSeconds: 20
  # Its open streams then get this long.
  drainSeconds: 300
  maxUnavailable: 1 # In the disruption budget.
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 2Gi }
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  priorityClassName: ""
  # The migration and the test are placed by these two as well, and get the same volumes.
  nodeSelector: {}
  tolerations: []
  extraVolumes: []
  extraVolumeMounts: []

node:
  replicas: 2 # One to a machine. Ignored with autoscaling.
  runtime: firecracker # Or container, which shares the machine's kernel with sandboxes.
  # Time to store the files of a node's sandboxes, and then to move them with their memory. The
  # pod's grace period is a minute longer. A machine that shuts down gives it 120 s at most on EKS
  # (nodeadm/internal/kubelet/config.go in awslabs/amazon-eks-ami), as does a spot interruption.
  drainSeconds: 100
  # Time for a machine's first start, which boots one microVM.
  startupSeconds: 300
  # true: an upgrade starts a node on a spare machine before it drains one.
  # false: it drains first and reuses the machine, so the other nodes must have the room.
  surge: true
  maxUnavailable: 1 # In the disruption budget.
  # For the server and its gateway. Sandboxes run outside the pod's cgroup.
  resources:
    requests: { cpu: "1", memory: 1Gi }
  hostPaths:
    data: /var/lib/space/data # Never change it under running sandboxes. See --dedicated-disk.
    devices: /dev
  serviceAccountAnnotations: {}
  podAnnotations: {}
  podLabels: {}
  # If empty, the chart makes a class. Name no system-* class: at a shutdown its pods get 30 s.
  priorityClassName: ""
  nodeSelector:
    space.dev/node: "true"
  tolerations:
    - { key: space.dev/node, operator: Equal, value: "true", effect: NoSchedule }
  extraVolumes: []
  extraVolumeMounts: []

# Needs KEDA. It adds node pods as the nodes fill, and Karpenter adds a machine for each.
autoscaling:
  enabled: false
  minNodes: 2
  maxNodes: 10
  # How full the average node should be. The rest takes the load while a machine starts.
  targetLoad: 0.7
  # How long the load must stay low before a node is drained.
  scaleDownAfterSeconds: 1800
  kedaNamespace: keda # The NetworkPolicy lets it read the load.

service:
  type: ClusterIP
  nodePort: null
  annotations: {}

# Routes the host of publicUrl, and every name directly below it.
ingress:
  enabled: false
  className: alb
  # Annotations for the AWS Load Balancer Controller, if the class is alb.
  alb:
    scheme: internet-facing # Or internal.
    certificateArn: "" # If empty, the controller looks in ACM for one that fits.
    inboundCidrs: [] # Who may connect. Anyone, if empty.
    # Above the SDKs' keepalive of 50 s, and below the 620 s for which the API keeps a connection.
    idleTimeoutSeconds: 600
  annotations: {} # These win over the chart's own.
  tlsSecret: "" # For a controller that takes its certificate from a Secret.

networkPolicy:
  enabled: true
  clients: [] # NetworkPolicy peers that may reach the API. Anyone, if empty.
  # Peers that may read /metrics on port 7702 of both roles, which asks for no key. Nobody, if empty.
  # Prometheus has this label in manifests/ of prometheus-operator/kube-prometheus.
  scrapers:
    - namespaceSelector: {}
      podSelector:
        matchLabels: { app.kubernetes.io/name: prometheus }
  databasePort: 5432 # A port that databaseUrl names is opened too.
  # The ranges in which the database and s3.endpoint are, such as your VPC's. Anywhere, if empty.
  # Leave it empty if either runs in the cluster.
  storageCidrs: []
  # Nodes reach DNS, the database, S3 and the public internet. Add rules for whatever private
  # address the settings name: egress_private_allow, egress_proxy or registry_mirror.
  extraNodeEgress: []

# A Job that migrates the database before an upgrade changes any pod.
migration:
  enabled: true
  timeoutSeconds: 600

# `helm test`
test:
  # true: through publicUrl, which tests DNS, the certificate and the load balancer too.
  # false: through the Service.
  usePublicUrl: false
  args: [--essential] # For `space conformance`. With none, the whole suite runs.
