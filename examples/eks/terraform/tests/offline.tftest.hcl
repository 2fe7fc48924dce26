# `tofu test` evaluates the whole configuration against the providers' schemas, without AWS.
# Mock providers invent what AWS would answer. The values here are those whose form is checked.

mock_provider "helm" {}
mock_provider "kubernetes" {}

mock_provider "aws" {
  mock_data "aws_ec2_instance_type" {
    defaults = {
      bare_metal                 = false
      default_vcpus              = 16
      instance_storage_supported = true
      supported_architectures    = ["x86_64"]
      supported_cpu_features     = ["nested-virtualization"]
    }
  }
  mock_data "aws_ec2_instance_type_offerings" {
    defaults = { locations = ["us-east-1a", "us-east-1b"] }
  }
  mock_data "aws_ecr_image" {
    defaults = { image_digest = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef" }
  }
  mock_resource "aws_acm_certificate" {
    defaults = {
      arn = "arn:aws:acm:us-east-1:111122223333:certificate/1"
      domain_validation_options = [{
        domain_name           = "sandboxes.example.com"
        resource_record_name  = "_1.sandboxes.example.com."
        resource_record_type  = "CNAME"
        resource_record_value = "_2.example.net."
      }]
    }
  }
  mock_resource "aws_db_instance" {
    defaults = { endpoint = "database.example.com:5432" }
  }
  mock_resource "aws_ecr_repository" {
    defaults = { repository_url = "registry.example.com/space" }
  }
  mock_resource "aws_eks_cluster" {
    defaults = {
      certificate_authority = [{ data = "" }]
      vpc_config            = { cluster_security_group_id = "sg-1" }
    }
  }
  mock_resource "aws_iam_role" {
    defaults = { arn = "arn:aws:iam::111122223333:role/space" }
  }
  mock_resource "aws_launch_template" {
    defaults = { id = "lt-1" }
  }
  mock_resource "aws_lb" {
    defaults = { arn = "arn:aws:elasticloadbalancing:us-east-1:111122223333:loadbalancer/app/space/1" }
  }
  mock_resource "aws_lb_target_group" {
    defaults = { arn = "arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/space-api/1" }
  }
  mock_resource "aws_s3_bucket" {
    defaults = { id = "space-1", arn = "arn:aws:s3:::space-1" }
  }
  mock_resource "aws_sqs_queue" {
    defaults = { arn = "arn:aws:sqs:us-east-1:111122223333:space-interruptions" }
  }
  mock_resource "aws_subnet" {
    defaults = { id = "subnet-1" }
  }
}

variables {
  region      = "us-east-1"
  zones       = ["us-east-1a", "us-east-1b"]
  domain      = "sandboxes.example.com"
  admin_cidrs = ["203.0.113.7/32"]
  image_tag   = "1"
  settings    = { memory = "2GiB", pool_size = 8 }
}

run "install" {
  assert {
    condition     = local.node_class.spec.cpuOptions.nestedVirtualization == "enabled"
    error_message = "A virtual machine has KVM only if it is asked for."
  }
}

run "an_upgrade_of_space_keeps_the_machines" {
  variables {
    image_tag = "2"
  }

  assert {
    condition     = strcontains(local.node_class.spec.userData, "/space:1'")
    error_message = "New user data would replace every machine in the middle of the rollout."
  }
}

run "new_machines_use_the_present_image" {
  variables {
    image_tag     = "2"
    machine_image = "v20990101"
  }

  assert {
    condition     = strcontains(local.node_class.spec.userData, "/space:2'")
    error_message = "The first image could never be deleted."
  }
}

run "spot_machines_fall_back_to_on_demand" {
  command = plan

  variables {
    spot = true
  }

  assert {
    condition     = join(",", local.node_pool.spec.template.spec.requirements[1].values) == "spot,on-demand"
    error_message = "With no spot capacity left, there would be no machine."
  }
}

run "metal_is_not_asked_to_nest" {
  command = plan

  override_data {
    target = data.aws_ec2_instance_type.machine
    values = {
      bare_metal                 = true
      default_vcpus              = 128
      instance_storage_supported = true
      supported_architectures    = ["x86_64"]
      supported_cpu_features     = []
    }
  }

  assert {
    condition     = !contains(keys(local.node_class.spec), "cpuOptions")
    error_message = "Karpenter would find no instance type that fits."
  }
}

run "a_machine_without_kvm_is_refused" {
  command = plan

  override_data {
    target = data.aws_ec2_instance_type.machine
    values = {
      bare_metal                 = false
      default_vcpus              = 16
      instance_storage_supported = true
      supported_architectures    = ["x86_64"]
      supported_cpu_features     = []
    }
  }

  expect_failures = [data.aws_ec2_instance_type.machine]
}

run "a_zone_without_the_machine_is_refused" {
  command = plan

  variables {
    zones = ["us-east-1a", "us-east-1e"]
  }

  expect_failures = [data.aws_ec2_instance_type_offerings.machine]
}
