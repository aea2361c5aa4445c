mock_provider "aws" {
  mock_data "aws_partition" { defaults = { partition = "aws-cn", dns_suffix = "amazonaws.com.cn" } }
  mock_data "aws_region" { defaults = { region = "cn-north-1" } }
  mock_data "aws_caller_identity" { defaults = { account_id = "123456789012" } }
  mock_data "aws_iam_roles" { defaults = { names = [] } }
  mock_data "aws_iam_role" { defaults = { arn = "arn:aws-cn:iam::123456789012:role/old", tags = {} } }
  mock_resource "aws_iam_role" { defaults = { arn = "arn:aws-cn:iam::123456789012:role/new" } }
  mock_resource "aws_sqs_queue" { defaults = { arn = "arn:aws-cn:sqs:cn-north-1:123456789012:queue" } }
  mock_resource "aws_cloudwatch_event_rule" { defaults = { arn = "arn:aws-cn:events:cn-north-1:123456789012:rule/rule" } }
}

override_resource {
  target = aws_iam_role.controller
  values = { arn = "arn:aws-cn:iam::123456789012:role/controller" }
}

variables {
  cluster_name               = "a-cluster-whose-name-is-longer-than-any-role-name-could-possibly-hold"
  cluster_oidc_arn           = "arn:aws-cn:iam::123456789012:oidc-provider/oidc.example.com/id/1"
  cluster_subnet_ids         = ["subnet-1", "subnet-2"]
  cluster_security_group_ids = ["sg-1"]
}

run "irsa" {
  assert {
    condition = jsondecode(aws_iam_role.controller.assume_role_policy).Statement[*].Condition == [{ StringEquals = {
      "oidc.example.com/id/1:aud" = "sts.amazonaws.com"
      "oidc.example.com/id/1:sub" = "system:serviceaccount:kube-system:ccm-cluster-orchestrator-autoscaler"
    } }]
    error_message = "Only the autoscaler's account may assume the role."
  }
  assert {
    condition = flatten([
      for s in jsondecode(aws_iam_role_policy.controller["controller"].policy).Statement : s.Resource if contains(s.Action, "iam:PassRole")
    ]) == [output.eks_cluster_node_role_arn] && output.eks_cluster_node_role_arn != output.eks_cluster_controller_role_arn
    error_message = "Only the node role may be passed."
  }
  assert {
    condition = alltrue([
      for s in jsondecode(aws_iam_role_policy.controller["controller"].policy).Statement :
      strcontains(jsonencode(try(s.Condition, {})), "Tag/kubernetes.io/cluster/${var.cluster_name}\":\"owned\"")
      if !contains(["PassTheNodeRole", "LaunchFromSharedResources"], s.Sid) && anytrue([for a in s.Action : !can(regex(":(Describe|Get|List)", a))])
    ])
    error_message = "Every write must be scoped by the cluster's tag."
  }
  assert {
    condition     = keys(aws_iam_role_policy.controller) == ["controller"] && length(aws_sqs_queue.events) == 0
    error_message = "The queue and commitments are off by default."
  }
  assert {
    condition     = !strcontains(aws_iam_role_policy.controller["controller"].policy, "arn:aws:") && length(aws_iam_role.controller.name) <= 64
    error_message = "Any partition and any cluster name must work."
  }
  assert {
    condition     = !strcontains(join(" ", aws_iam_role_policy_attachment.node[*].policy_arn), "AmazonEKSClusterPolicy") && aws_eks_access_entry.node[0].type == "EC2_LINUX"
    error_message = "Nodes get a node's rights."
  }
  assert {
    condition     = toset([for tag in aws_ec2_tag.discovery : tag.resource_id if tag.key == "karpenter.sh/discovery"]) == toset(["subnet-1", "subnet-2", "sg-1"])
    error_message = "Subnets and groups must be tagged."
  }
  assert {
    condition     = length(aws_iam_service_linked_role.spot) == 1 && yamldecode(output.helm_values).eksCluster.controllerRoleARN == aws_iam_role.controller.arn
    error_message = "An absent spot role is created, and the chart is told the controller's."
  }
}

run "keeps_the_spot_role_that_it_made" {
  command = plan
  override_data {
    target = data.aws_iam_roles.spot
    values = { names = ["AWSServiceRoleForEC2Spot"] }
  }
  override_data {
    target = data.aws_iam_role.spot
    values = { tags = { "cluster-orch.io/created-by" = "cluster-orch-a-cluster-whose-name-is-long-eb339508" } }
  }
  assert {
    condition     = length(aws_iam_service_linked_role.spot) == 1
    error_message = "A second plan must not destroy the role."
  }
}

run "pod_identity_with_every_option" {
  variables {
    cluster_oidc_arn     = ""
    use_eks_pod_identity = true
    namespace            = "orch"
    existing_node_role   = "old"
    interruption_queue   = true
    commitments          = true
    commitment_role_arns = ["arn:aws-cn:iam::210987654321:role/payer"]
  }
  override_data {
    target = data.aws_iam_roles.spot
    values = { names = ["AWSServiceRoleForEC2Spot"] }
  }
  assert {
    condition = slice(values(jsondecode(aws_iam_role.controller.assume_role_policy).Statement[0].Condition.StringEquals), 1, 3) == [
      aws_eks_pod_identity_association.controller[0].namespace, "ccm-cluster-orchestrator-autoscaler"
    ] && yamldecode(output.helm_values).eksCluster.controllerRoleARN == ""
    error_message = "Only the associated account may assume the role."
  }
  assert {
    condition     = length(aws_iam_role.node) + length(aws_iam_role_policy_attachment.node) + length(aws_iam_service_linked_role.spot) == 0
    error_message = "Roles that exist are left alone."
  }
  assert {
    condition     = keys(aws_iam_role_policy.controller) == ["assume-0", "commitments", "controller", "queue"] && strcontains(aws_iam_role_policy.controller["controller"].policy, "role/old")
    error_message = "Each option brings its policy."
  }
  assert {
    condition     = strcontains(aws_iam_role_policy.controller["queue"].policy, ":${yamldecode(output.helm_values).autoscaler.interruptionQueue}\"")
    error_message = "The policy and the chart must name one queue."
  }
  assert {
    condition     = sum([for p in aws_iam_role_policy.controller : length(p.policy)]) <= 10240
    error_message = "The policies must fit IAM's limit for one role."
  }
}

run "refuses_text_that_would_change_a_policy" {
  command = plan
  variables {
    commitment_role_arns = ["*"]
    namespace            = "*"
  }
  expect_failures = [var.commitment_role_arns, var.namespace]
}
