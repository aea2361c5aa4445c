variable "cluster_name" {
  description = "The EKS cluster's name."
  type        = string
  validation {
    condition     = can(regex("^[A-Za-z0-9][A-Za-z0-9_-]{0,99}$", var.cluster_name))
    error_message = "cluster_name may hold only letters, digits, - and _, up to 100."
  }
}

variable "cluster_oidc_arn" {
  description = "The ARN of the cluster's IAM OIDC provider, for IRSA."
  type        = string
  default     = ""
  validation {
    condition     = can(regex("^(arn:aws[a-z-]*:iam::[0-9]{12}:oidc-provider/[A-Za-z0-9./-]+)?$", var.cluster_oidc_arn))
    error_message = "cluster_oidc_arn must look like arn:aws:iam::123456789012:oidc-provider/HOST/id/ID."
  }
}

variable "use_eks_pod_identity" {
  description = "Use Pod Identity in place of IRSA. It needs the add-on eks-pod-identity-agent."
  type        = bool
  default     = false
}

variable "namespace" {
  description = "The namespace of the Helm release."
  type        = string
  default     = "kube-system"
  validation {
    condition     = can(regex("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$", var.namespace))
    error_message = "namespace must be the name of one Kubernetes namespace."
  }
}

variable "cluster_subnet_ids" {
  description = "Subnets to tag for nodes. Leave out those that have the tag."
  type        = list(string)
  default     = []
}

variable "cluster_security_group_ids" {
  description = "Security groups to tag for nodes. Leave out those that have the tag."
  type        = list(string)
  default     = []
}

variable "extra_discovery_tags" {
  description = "Tags besides karpenter.sh/discovery, for node classes that select by another."
  type        = map(string)
  default     = {}
}

variable "existing_node_role" {
  description = "The name of the role that nodes use today. No node role or access entry is made, and the role is not changed."
  type        = string
  default     = null
}

variable "node_role_policies" {
  description = "ARNs of further policies for the new node role."
  type        = list(string)
  default     = []
}

variable "create_spot_service_linked_role" {
  description = "Whether to create the account's role for spot. Null creates it if it is absent."
  type        = bool
  default     = null
}

variable "interruption_queue" {
  description = "Create an SQS queue of EC2's events. The listener needs none."
  type        = bool
  default     = false
}

variable "existing_interruption_queue" {
  description = "The name of a queue to read instead, such as Karpenter's."
  type        = string
  default     = null
}

variable "commitments" {
  description = "Allow reading Reserved Instances, Savings Plans and Cost Explorer."
  type        = bool
  default     = false
}

variable "commitment_role_arns" {
  description = "Roles in the payer's and other accounts that the autoscaler may assume to read theirs."
  type        = list(string)
  default     = []
  validation {
    condition     = alltrue([for arn in var.commitment_role_arns : can(regex("^arn:aws[a-z-]*:iam::[0-9]{12}:role/[A-Za-z0-9+=,.@_/-]+$", arn))])
    error_message = "Each of commitment_role_arns must be one role's ARN, without wildcards."
  }
}

variable "permissions_boundary" {
  description = "The ARN of a permissions boundary for the new roles."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags for what is created."
  type        = map(string)
  default     = {}
}
