variable "region" {
  description = "A commercial AWS region."
  type        = string
}

variable "zones" {
  description = "Two to four of its availability zones, each of which offers instance_type. Only ever add to the end."
  type        = list(string)

  validation {
    condition     = length(var.zones) >= 2 && length(var.zones) <= 4 && distinct(var.zones) == var.zones
    error_message = "Name two to four different zones."
  }
}

variable "domain" {
  description = "The API's host name, such as sandboxes.example.com. It becomes a Route 53 zone, which you delegate."
  type        = string

  validation {
    condition     = can(regex("^([a-z0-9-]+\\.)+[a-z0-9-]+$", var.domain))
    error_message = "Give a host name in lower case, with no scheme, port or final dot."
  }
}

variable "admin_cidrs" {
  description = "Who may reach the Kubernetes API from outside the VPC. Include the machine that applies this."
  type        = list(string)

  validation {
    condition     = length(var.admin_cidrs) > 0 && alltrue([for cidr in var.admin_cidrs : can(cidrnetmask(cidr))])
    error_message = "Name at least one IPv4 range, such as 203.0.113.7/32. EKS takes none to mean everyone."
  }
}

variable "image_tag" {
  description = "The tag under which you pushed the Dockerfile's image. Changing it upgrades SPACE."
  type        = string
}

variable "client_cidrs" {
  description = "Who may reach SPACE's API and sandboxes' ports."
  type        = list(string)
  default     = ["0.0.0.0/0"]
}

variable "name" {
  description = "Names the cluster, and starts the names of the other resources. Unique in the account."
  type        = string
  default     = "space"

  validation {
    condition     = can(regex("^[a-z](-?[a-z0-9])*$", var.name)) && length(var.name) <= 24
    error_message = "Use up to 24 lower-case letters, digits and single hyphens, starting with a letter."
  }
}

variable "instance_type" {
  description = "The machines that run sandboxes: x86, with NVMe, and metal or able to nest. One type, because memory resumes only on the CPU that saved it."
  type        = string
  default     = "m8id.4xlarge"
}

variable "machine_image" {
  description = "Their release of Amazon Linux 2023 for EKS. Changing it replaces them, one at a time."
  type        = string
  default     = "v20260724"

  validation {
    condition     = can(regex("^v[0-9]{8}$", var.machine_image))
    error_message = "Name a release, such as v20260724. With `latest`, each new one would move every sandbox."
  }
}

variable "min_nodes" {
  description = "Machines that always run. With one, a drain has nowhere to move sandboxes until another has started."
  type        = number
  default     = 2
}

variable "max_nodes" {
  description = "Most machines that the load can ask for. Replacing one takes up to two more."
  type        = number
  default     = 10
}

variable "spot" {
  description = "Prefer spot machines for sandboxes. AWS reclaims them at two minutes' notice, and may take several at once."
  type        = bool
  default     = false
}

variable "settings" {
  description = "Settings of docs/configuration.md, by their names in a TOML file."
  type        = map(string)
  default     = {}
}

variable "protect_data" {
  description = "While true, neither the database nor a bucket or registry that holds anything can be destroyed."
  type        = bool
  default     = true
}

variable "team_kms_keys" {
  description = "The ARNs of the KMS keys that teams hold for their data. Each key's own policy must admit the nodes' role too."
  type        = list(string)
  default     = []
}

variable "kubernetes_version" {
  description = "It must be one that machine_image was released for."
  type        = string
  default     = "1.35"
}

variable "system_instance_type" {
  description = "The two x86 machines that run the API and the controllers."
  type        = string
  default     = "m6i.large"
}

variable "database_class" {
  description = "It needs 6 connections for each node and API replica. RDS allows about 100 for each GiB."
  type        = string
  default     = "db.t4g.medium"
}

variable "vpc_cidr" {
  description = "A private /16."
  type        = string
  default     = "10.70.0.0/16"
}
