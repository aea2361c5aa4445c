# A service on spot, for the second part of `make demo`.
apiVersion: cluster-orch.io/v1alpha1
kind: ClusterOrchestratorConfig
metadata: {name: default}
spec:
  nodePreferences: {reverseFallbackInterval: 1m}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: invoices}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: invoices, effect: NoSchedule}]
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [c6i, c6a, m6i, m6a]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: invoices}
spec:
  replicas: 6
  selector: {matchLabels: {app: invoices}}
  template:
    metadata: {labels: {app: invoices}}
    spec:
      nodeSelector: {karpenter.sh/nodepool: invoices}
      tolerations: [{key: invoices, operator: Exists}]
      containers:
        - {name: app, image: shop/invoices, resources: {requests: {cpu: 1200m, memory: 2Gi}}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: invoices}
spec:
  maxUnavailable: 2
  selector: {matchLabels: {app: invoices}}
