terraform {
  required_version = ">= 1.6"
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 6.0" }
  }
}

data "aws_partition" "this" {}
data "aws_region" "this" {}
data "aws_caller_identity" "this" {}

locals {
  partition = data.aws_partition.this.partition
  region    = data.aws_region.this.region
  account   = data.aws_caller_identity.this.account_id

  # IAM names are short and global. The hash keeps apart clusters that share a prefix, or a name in two regions.
  name = "cluster-orch-${substr(var.cluster_name, 0, 28)}-${substr(sha256("${local.region}/${var.cluster_name}"), 0, 8)}"

  discovery_tags = merge(var.extra_discovery_tags, { "karpenter.sh/discovery" = var.cluster_name })
}

# Keyed by position, so that the ids may be unknown until apply.
resource "aws_ec2_tag" "discovery" {
  for_each = merge([
    for kind, ids in { subnet = var.cluster_subnet_ids, group = var.cluster_security_group_ids } : {
      for pair in setproduct(range(length(ids)), keys(local.discovery_tags)) : "${kind}/${pair[0]}/${pair[1]}" => { id = ids[pair[0]], key = pair[1] }
    }
  ]...)

  resource_id = each.value.id
  key         = each.value.key
  value       = local.discovery_tags[each.value.key]
}
