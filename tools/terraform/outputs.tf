output "eks_cluster_controller_role_arn" {
  description = "The autoscaler's role."
  value       = aws_iam_role.controller.arn
}

output "eks_cluster_default_instance_profile" {
  description = "The name of the nodes' instance profile."
  value       = aws_iam_instance_profile.node.name
}

output "eks_cluster_node_role_arn" {
  description = "The nodes' role."
  value       = local.node_role.arn
}

output "helm_values" {
  description = "A values file for the chart or `cluster-orch enable -f`."
  value = yamlencode({
    eksCluster = {
      name                   = var.cluster_name
      region                 = local.region
      controllerRoleARN      = var.use_eks_pod_identity ? "" : aws_iam_role.controller.arn
      defaultInstanceProfile = { name = aws_iam_instance_profile.node.name }
      nodeRole               = { arn = local.node_role.arn }
    }
    autoscaler = { for queue in aws_sqs_queue.events : "interruptionQueue" => queue.name }
  })
  depends_on = [aws_iam_role_policy.controller, aws_eks_pod_identity_association.controller, aws_eks_access_entry.node]
}
