apiVersion: v2
name: cluster-orchestrator
description: A price-aware node autoscaler for AWS that embeds Karpenter, or runs beside it
type: application
version: 0.1.0
appVersion: 0.1.0
