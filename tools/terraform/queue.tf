locals {
  events = { for name, pattern in {
    health = { source = ["aws.health"], detail-type = ["AWS Health Event"] }
    ec2 = { source = ["aws.ec2"], detail-type = [
      "EC2 Spot Instance Interruption Warning",
      "EC2 Instance Rebalance Recommendation",
      "EC2 Instance State-change Notification",
      "EC2 Capacity Reservation Instance Interruption Warning",
    ] }
  } : name => pattern if var.interruption_queue }
}

resource "aws_sqs_queue" "events" {
  count = var.interruption_queue ? 1 : 0

  name                      = local.name
  message_retention_seconds = 300
  sqs_managed_sse_enabled   = true
  tags                      = var.tags
}

resource "aws_cloudwatch_event_rule" "events" {
  for_each = local.events

  name          = "${local.name}-${each.key}"
  event_pattern = jsonencode(each.value)
  tags          = var.tags
}

resource "aws_cloudwatch_event_target" "events" {
  for_each = local.events

  rule = aws_cloudwatch_event_rule.events[each.key].name
  arn  = aws_sqs_queue.events[0].arn
}

# A message can end a node, so only these rules may send one.
resource "aws_sqs_queue_policy" "events" {
  count = var.interruption_queue ? 1 : 0

  queue_url = aws_sqs_queue.events[0].url
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Principal = { Service = "events.amazonaws.com" }
      Action    = "sqs:SendMessage"
      Resource  = aws_sqs_queue.events[0].arn
      Condition = { ArnEquals = { "aws:SourceArn" = [for rule in aws_cloudwatch_event_rule.events : rule.arn] } }
      }, {
      Effect    = "Deny"
      Principal = "*"
      Action    = "sqs:*"
      Resource  = aws_sqs_queue.events[0].arn
      Condition = { Bool = { "aws:SecureTransport" = "false" } }
    }]
  })
}
