locals {
  service_account = "ccm-cluster-orchestrator-autoscaler"
  issuer          = try(split(":oidc-provider/", var.cluster_oidc_arn)[1], "")

  trust = {
    irsa = {
      Principal = { Federated = var.cluster_oidc_arn }
      Action    = ["sts:AssumeRoleWithWebIdentity"]
      Condition = { StringEquals = {
        "${local.issuer}:aud" = "sts.amazonaws.com"
        "${local.issuer}:sub" = "system:serviceaccount:${var.namespace}:${local.service_account}"
      } }
    }
    pod_identity = {
      Principal = { Service = "pods.eks.amazonaws.com" }
      Action    = ["sts:AssumeRole", "sts:TagSession"]
      Condition = { StringEquals = {
        "aws:RequestTag/eks-cluster-arn"            = "arn:${local.partition}:eks:${local.region}:${local.account}:cluster/${var.cluster_name}"
        "aws:RequestTag/kubernetes-namespace"       = var.namespace
        "aws:RequestTag/kubernetes-service-account" = local.service_account
      } }
    }
  }

  # The file and the assumed role of each policy.
  policies = merge(
    { for file, wanted in { controller = true, queue = var.interruption_queue || var.existing_interruption_queue != null, commitments = var.commitments } : file => [file, ""] if wanted },
    { for i, arn in var.commitment_role_arns : "assume-${i}" => ["assume", arn] },
  )
}

resource "aws_iam_role" "controller" {
  name                 = "${local.name}-controller"
  permissions_boundary = var.permissions_boundary
  tags                 = var.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [merge({ Effect = "Allow" }, local.trust[var.use_eks_pod_identity ? "pod_identity" : "irsa"])]
  })

  lifecycle {
    precondition {
      condition     = var.use_eks_pod_identity || local.issuer != ""
      error_message = "Set cluster_oidc_arn for IRSA, or use_eks_pod_identity = true."
    }
  }
}

resource "aws_iam_role_policy" "controller" {
  for_each = local.policies

  name = each.key
  role = aws_iam_role.controller.name
  policy = jsonencode(jsondecode(templatefile("${path.module}/policies/${each.value[0]}.json", {
    partition     = local.partition
    region        = local.region
    account       = local.account
    cluster       = var.cluster_name
    node_role_arn = local.node_role.arn
    queue         = coalesce(var.existing_interruption_queue, local.name)
    role_arn      = each.value[1]
  })))
}

resource "aws_eks_pod_identity_association" "controller" {
  count = var.use_eks_pod_identity ? 1 : 0

  cluster_name    = var.cluster_name
  namespace       = var.namespace
  service_account = local.service_account
  role_arn        = aws_iam_role.controller.arn
  tags            = var.tags
}
