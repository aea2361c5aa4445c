data "aws_iam_roles" "spot" {
  count       = var.create_spot_service_linked_role == null ? 1 : 0
  path_prefix = "/aws-service-role/spot.amazonaws.com/"
}

data "aws_iam_role" "spot" {
  for_each = toset(flatten(data.aws_iam_roles.spot[*].names))
  name     = each.key
}

# The tag tells this module's role from another's. Without it the next plan would find the role and destroy it.
resource "aws_iam_service_linked_role" "spot" {
  count = coalesce(var.create_spot_service_linked_role, alltrue([
    for role in data.aws_iam_role.spot : lookup(role.tags, "cluster-orch.io/created-by", "") == local.name
  ])) ? 1 : 0

  aws_service_name = "spot.amazonaws.com"
  tags             = merge(var.tags, { "cluster-orch.io/created-by" = local.name })
}
