# The machines that run sandboxes. They are Karpenter's, because a managed node group is reported
# to drop the option for nested virtualisation.

data "aws_ec2_instance_type" "machine" {
  instance_type = var.instance_type

  lifecycle {
    postcondition {
      condition     = contains(self.supported_architectures, "x86_64") && self.instance_storage_supported
      error_message = "instance_type must be x86 with local NVMe, such as m8id.4xlarge or m6id.metal."
    }
    postcondition {
      condition     = self.bare_metal || contains(self.supported_cpu_features, "nested-virtualization")
      error_message = "Firecracker needs KVM. Name a metal instance_type, or one with nested virtualisation."
    }
  }
}

data "aws_ec2_instance_type_offerings" "machine" {
  location_type = "availability-zone"

  filter {
    name   = "instance-type"
    values = [var.instance_type]
  }

  lifecycle {
    postcondition {
      condition     = length(setsubtract(var.zones, self.locations)) == 0
      error_message = "Not all of `zones` offer ${var.instance_type}. These do: ${join(", ", self.locations)}."
    }
  }
}

resource "aws_iam_instance_profile" "machine" {
  name = aws_iam_role.machine["sandboxes"].name
  role = aws_iam_role.machine["sandboxes"].name
}

resource "aws_eks_access_entry" "machine" {
  cluster_name  = aws_eks_cluster.this.name
  principal_arn = aws_iam_role.machine["sandboxes"].arn
  type          = "EC2_LINUX"
}

# The image whose mkfs.btrfs a new machine borrows. Karpenter replaces every machine when their user
# data changes, so this follows image_tag only when they are being replaced anyway.
resource "terraform_data" "formatter" {
  input            = "${aws_ecr_repository.this.repository_url}:${var.image_tag}"
  triggers_replace = [var.machine_image, var.instance_type, var.kubernetes_version]

  lifecycle {
    ignore_changes = [input]
  }

  depends_on = [data.aws_ecr_image.space]
}

locals {
  node_class = {
    apiVersion = "karpenter.k8s.aws/v1"
    kind       = "EC2NodeClass"
    metadata   = { name = "sandboxes" }
    spec = merge(
      {
        amiSelectorTerms           = [{ alias = "al2023@${var.machine_image}" }]
        instanceProfile            = aws_iam_instance_profile.machine.name
        subnetSelectorTerms        = [for id in local.private_subnets : { id = id }]
        securityGroupSelectorTerms = [{ id = local.cluster_security_group }]
        # One hop ends at the machine, so neither a pod nor the egress gateway can take its role.
        metadataOptions = { httpEndpoint = "enabled", httpTokens = "required", httpPutResponseHopLimit = 1 }
        blockDeviceMappings = [{
          deviceName = "/dev/xvda"
          ebs        = { volumeType = "gp3", volumeSize = "50Gi", encrypted = true, deleteOnTermination = true }
        }]
        userData = templatefile("${path.module}/prepare-machine.sh", {
          image  = terraform_data.formatter.input
          region = var.region
        })
        tags = { "space.dev/deployment" = var.name }
      },
      data.aws_ec2_instance_type.machine.bare_metal ? {} : { cpuOptions = { nestedVirtualization = "enabled" } },
    )
  }

  node_pool = {
    apiVersion = "karpenter.sh/v1"
    kind       = "NodePool"
    metadata   = { name = "sandboxes" }
    spec = {
      template = {
        metadata = { labels = { "space.dev/node" = "true" } }
        spec = {
          nodeClassRef = { group = "karpenter.k8s.aws", kind = "EC2NodeClass", name = local.node_class.metadata.name }
          taints       = [{ key = "space.dev/node", value = "true", effect = "NoSchedule" }]
          requirements = [
            { key = "node.kubernetes.io/instance-type", operator = "In", values = [var.instance_type] },
            { key = "karpenter.sh/capacity-type", operator = "In", values = var.spot ? ["spot", "on-demand"] : ["on-demand"] },
          ]
          # Expiry ignores the budget below, and machines that started together would go together.
          expireAfter = "Never"
          # No terminationGracePeriod: with one, Karpenter overrides the pods' disruption budget, and
          # ends a machine that is still draining. See concepts/disruption.md in its documents.
        }
      }
      # One more for a rolling upgrade, and one for the machine that it has just emptied.
      limits = { cpu = (var.max_nodes + 2) * data.aws_ec2_instance_type.machine.default_vcpus }
      # Sandboxes are in no pod's requests, so to Karpenter a full machine looks nearly idle.
      disruption = { consolidationPolicy = "WhenEmpty", consolidateAfter = "5m", budgets = [{ nodes = "1" }] }
    }
  }
}

resource "helm_release" "machines" {
  name      = "machines"
  namespace = "kube-system"
  chart     = "${path.module}/objects"
  values    = [yamlencode({ objects = [local.node_class, local.node_pool] })]
  # In a destroy, this waits until Karpenter has terminated every machine.
  timeout = 2400

  depends_on = [helm_release.karpenter, aws_eks_access_entry.machine, data.aws_ec2_instance_type_offerings.machine]
}
