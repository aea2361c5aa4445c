locals {
  own_node_role = var.existing_node_role == null
  node_role     = one([for role in concat(aws_iam_role.node, data.aws_iam_role.node) : { name = role.name, arn = role.arn }])
  node_policies = concat([
    for name in ["AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy", "AmazonEC2ContainerRegistryReadOnly", "AmazonSSMManagedInstanceCore"] :
    "arn:${local.partition}:iam::aws:policy/${name}"
  ], var.node_role_policies)
}

data "aws_iam_role" "node" {
  count = local.own_node_role ? 0 : 1
  name  = var.existing_node_role
}

resource "aws_iam_role" "node" {
  count = local.own_node_role ? 1 : 0

  name                 = "${local.name}-node"
  permissions_boundary = var.permissions_boundary
  tags                 = var.tags
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "ec2.${data.aws_partition.this.dns_suffix}" } }]
  })
}

resource "aws_iam_role_policy_attachment" "node" {
  count = local.own_node_role ? length(local.node_policies) : 0

  role       = local.node_role.name
  policy_arn = local.node_policies[count.index]
}

resource "aws_iam_instance_profile" "node" {
  name = "${local.name}-node"
  role = local.node_role.name
  tags = var.tags
}

# A role that nodes use already has its entry.
resource "aws_eks_access_entry" "node" {
  count = local.own_node_role ? 1 : 0

  cluster_name  = var.cluster_name
  principal_arn = local.node_role.arn
  type          = "EC2_LINUX"
  tags          = var.tags
}
