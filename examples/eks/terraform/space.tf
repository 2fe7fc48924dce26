# SPACE's chart, and KEDA, which sets its number of nodes.

locals {
  namespace = "space"
  release   = "space"
  api_stop  = { preStopSeconds = 20, drainSeconds = 300 }
}

resource "helm_release" "keda" {
  name             = "keda"
  namespace        = "keda"
  create_namespace = true
  repository       = "https://kedacore.github.io/charts"
  chart            = "keda"
  version          = "2.20.2"

  depends_on = [aws_eks_addon.dns]
}

resource "kubernetes_namespace_v1" "space" {
  metadata {
    name = local.namespace
    labels = {
      "pod-security.kubernetes.io/enforce" = "privileged" # For the node pods.
      # A rollout then keeps the old API pods until the load balancer uses the new.
      "elbv2.k8s.aws/pod-readiness-gate-inject" = "enabled"
    }
  }

  # It goes only after its node pods have drained.
  timeouts {
    delete = "20m"
  }

  depends_on = [aws_eks_addon.dns]
}

# Never replace it: every stored secret and every sandbox's token derives from it.
resource "random_password" "cluster_key" {
  length  = 64
  special = false
}

resource "kubernetes_secret_v1" "space" {
  metadata {
    name      = local.release
    namespace = kubernetes_namespace_v1.space.metadata[0].name
  }

  data = {
    cluster-key = random_password.cluster_key.result
    database-url = format(
      "postgresql://%s:%s@%s/%s?sslmode=require",
      aws_db_instance.this.username, random_password.database.result, aws_db_instance.this.endpoint, aws_db_instance.this.db_name,
    )
  }
}

resource "helm_release" "space" {
  name      = local.release
  namespace = kubernetes_namespace_v1.space.metadata[0].name
  chart     = "${path.module}/../chart"
  timeout   = 3600

  values = [yamlencode({
    image          = { repository = aws_ecr_repository.this.repository_url, digest = data.aws_ecr_image.space.image_digest }
    publicUrl      = local.public_url
    existingSecret = kubernetes_secret_v1.space.metadata[0].name
    s3             = { bucket = "s3://${aws_s3_bucket.this.id}/${local.bucket_prefix}", region = var.region }
    settings       = merge({ dedicated_disk = "on" }, var.settings) # The NVMe is the node's alone.
    api            = local.api_stop
    autoscaling = {
      enabled       = true
      minNodes      = var.min_nodes
      maxNodes      = var.max_nodes
      kedaNamespace = helm_release.keda.namespace
    }
    networkPolicy = {
      clients      = [for subnet in aws_subnet.public : { ipBlock = { cidr = subnet.cidr_block } }]
      storageCidrs = [for subnet in aws_subnet.private : subnet.cidr_block] # RDS fails over among them.
    }
  })]

  depends_on = [
    helm_release.machines,
    helm_release.targets,
    aws_iam_role_policy.node,
    aws_vpc_endpoint.s3,
    aws_vpc_security_group_ingress_rule.database,
  ]
}
