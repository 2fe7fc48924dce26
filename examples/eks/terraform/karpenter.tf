# The controller that starts a machine for each node pod that has none.

locals {
  karpenter = { repository = "oci://public.ecr.aws/karpenter", version = "1.14.1" }

  ec2          = "arn:aws:ec2:${var.region}"
  launch       = ["ec2:RunInstances", "ec2:CreateFleet"]
  launch_kinds = ["fleet", "instance", "volume", "network-interface", "launch-template", "spot-instances-request"]
  launch_makes = [for kind in local.launch_kinds : "${local.ec2}:*:${kind}/*"]

  tagged_as_karpenters = {
    StringEquals = { "aws:ResourceTag/kubernetes.io/cluster/${var.name}" = "owned" }
    StringLike   = { "aws:ResourceTag/karpenter.sh/nodepool" = "*" }
  }
  tagging_as_karpenters = {
    StringEquals = {
      "aws:RequestTag/kubernetes.io/cluster/${var.name}" = "owned"
      "aws:RequestTag/eks:eks-cluster-name"              = var.name
    }
    StringLike = { "aws:RequestTag/karpenter.sh/nodepool" = "*" }
  }
}

# It is handed its instance profile, so it can change nothing in IAM.
resource "aws_iam_role_policy" "karpenter" {
  role = aws_iam_role.pod["karpenter"].name

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [
      {
        Sid      = "LaunchInThisRegion"
        Effect   = "Allow"
        Action   = local.launch
        Resource = [for kind in [":image", ":snapshot", "*:security-group", "*:subnet"] : "${local.ec2}:${kind}/*"]
      },
      {
        Sid       = "LaunchFromItsOwnTemplates"
        Effect    = "Allow"
        Action    = local.launch
        Resource  = "${local.ec2}:*:launch-template/*"
        Condition = local.tagged_as_karpenters
      },
      {
        Sid       = "MakeOnlyWhatItTags"
        Effect    = "Allow"
        Action    = concat(local.launch, ["ec2:CreateLaunchTemplate"])
        Resource  = local.launch_makes
        Condition = local.tagging_as_karpenters
      },
      {
        Sid      = "TagOnlyWhatItMakes"
        Effect   = "Allow"
        Action   = "ec2:CreateTags"
        Resource = local.launch_makes
        Condition = merge(local.tagging_as_karpenters, {
          StringEquals = merge(local.tagging_as_karpenters.StringEquals, {
            "ec2:CreateAction" = ["RunInstances", "CreateFleet", "CreateLaunchTemplate"]
          })
        })
      },
      {
        Sid      = "NameItsMachines"
        Effect   = "Allow"
        Action   = "ec2:CreateTags"
        Resource = "${local.ec2}:*:instance/*"
        Condition = merge(local.tagged_as_karpenters, {
          "ForAllValues:StringEquals" = { "aws:TagKeys" = ["Name", "karpenter.sh/nodeclaim", "eks:eks-cluster-name"] }
          StringEqualsIfExists        = { "aws:RequestTag/eks:eks-cluster-name" = var.name }
        })
      },
      {
        Sid       = "RemoveItsOwn"
        Effect    = "Allow"
        Action    = ["ec2:TerminateInstances", "ec2:DeleteLaunchTemplate"]
        Resource  = ["${local.ec2}:*:instance/*", "${local.ec2}:*:launch-template/*"]
        Condition = local.tagged_as_karpenters
      },
      {
        Sid       = "GiveMachinesTheirRole"
        Effect    = "Allow"
        Action    = "iam:PassRole"
        Resource  = aws_iam_role.machine["sandboxes"].arn
        Condition = { StringEquals = { "iam:PassedToService" = "ec2.amazonaws.com" } }
      },
      {
        Sid    = "LookAtTheRegion"
        Effect = "Allow"
        Action = [
          for kind in [
            "CapacityReservations", "Images", "Instances", "InstanceStatus", "InstanceTypeOfferings",
            "InstanceTypes", "LaunchTemplates", "PlacementGroups", "SecurityGroups", "SpotPriceHistory", "Subnets",
          ] : "ec2:Describe${kind}"
        ]
        Resource  = "*"
        Condition = { StringEquals = { "aws:RequestedRegion" = var.region } }
      },
      {
        # It cannot remove an EC2NodeClass without first looking for profiles of its own.
        Sid      = "LookAtPricesAndProfiles"
        Effect   = "Allow"
        Action   = ["pricing:GetProducts", "iam:ListInstanceProfiles", "iam:GetInstanceProfile"]
        Resource = "*"
      },
      {
        Sid      = "FindTheImage"
        Effect   = "Allow"
        Action   = "ssm:GetParameter"
        Resource = "arn:aws:ssm:${var.region}::parameter/aws/service/*"
      },
      {
        Sid      = "FindTheCluster"
        Effect   = "Allow"
        Action   = "eks:DescribeCluster"
        Resource = aws_eks_cluster.this.arn
      },
      {
        Sid      = "HearOfInterruptions"
        Effect   = "Allow"
        Action   = ["sqs:GetQueueUrl", "sqs:ReceiveMessage", "sqs:DeleteMessage"]
        Resource = aws_sqs_queue.interruptions.arn
      },
    ]
  })
}

# So that a machine is drained before AWS retires or reclaims it. See "Interruption" in
# concepts/disruption.md of Karpenter's documents.
resource "aws_sqs_queue" "interruptions" {
  name                      = "${var.name}-interruptions"
  message_retention_seconds = 300
  sqs_managed_sse_enabled   = true
}

resource "aws_cloudwatch_event_rule" "interruptions" {
  for_each = {
    health = { source = ["aws.health"], detail-type = ["AWS Health Event"] }
    spot   = { source = ["aws.ec2"], detail-type = ["EC2 Spot Instance Interruption Warning"] }
    state  = { source = ["aws.ec2"], detail-type = ["EC2 Instance State-change Notification"] }
  }

  name          = "${var.name}-${each.key}"
  event_pattern = jsonencode(each.value)
}

resource "aws_cloudwatch_event_target" "interruptions" {
  for_each = aws_cloudwatch_event_rule.interruptions

  rule = each.value.name
  arn  = aws_sqs_queue.interruptions.arn
}

resource "aws_sqs_queue_policy" "interruptions" {
  queue_url = aws_sqs_queue.interruptions.url

  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "events.amazonaws.com" }
      Action    = "sqs:SendMessage"
      Resource  = aws_sqs_queue.interruptions.arn
      Condition = { ArnEquals = { "aws:SourceArn" = [for rule in aws_cloudwatch_event_rule.interruptions : rule.arn] } }
    }]
  })
}

# Apart, because Helm never upgrades the definitions that come with the controller's chart.
resource "helm_release" "karpenter_definitions" {
  name       = "karpenter-crd"
  namespace  = local.service_accounts.karpenter.namespace
  repository = local.karpenter.repository
  chart      = "karpenter-crd"
  version    = local.karpenter.version

  depends_on = [aws_eks_addon.dns]
}

resource "helm_release" "karpenter" {
  name       = "karpenter"
  namespace  = local.service_accounts.karpenter.namespace
  repository = local.karpenter.repository
  chart      = "karpenter"
  version    = local.karpenter.version
  skip_crds  = true

  values = [yamlencode({
    serviceAccount = { name = local.service_accounts.karpenter.name }
    settings = {
      clusterName       = aws_eks_cluster.this.name
      interruptionQueue = aws_sqs_queue.interruptions.name
    }
    controller = {
      # It cannot ask the metadata service.
      env       = [{ name = "AWS_REGION", value = var.region }]
      resources = { requests = { cpu = "200m", memory = "512Mi" }, limits = { memory = "1Gi" } }
    }
  })]

  depends_on = [
    helm_release.karpenter_definitions,
    aws_eks_pod_identity_association.this,
    aws_iam_role_policy.karpenter,
  ]
}
