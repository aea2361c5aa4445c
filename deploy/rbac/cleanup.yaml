---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cluster-orch-cleanup
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - nodes
  - pods
  verbs:
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - pods/eviction
  verbs:
  - create
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - cluster-orch-distributor
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - patch
- apiGroups:
  - admissionregistration.k8s.io
  resources:
  - mutatingwebhookconfigurations
  - validatingwebhookconfigurations
  verbs:
  - list
  - watch
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  verbs:
  - list
  - patch
  - watch
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - list
  - patch
  - watch
- apiGroups:
  - autoscaling.k8s.io
  resources:
  - verticalpodautoscalers
  verbs:
  - delete
  - list
- apiGroups:
  - batch
  resources:
  - cronjobs
  verbs:
  - list
  - patch
  - watch
- apiGroups:
  - cluster-orch.io
  resources:
  - clusterorchestratorconfigs
  verbs:
  - create
  - patch
- apiGroups:
  - cluster-orch.io
  resources:
  - clusterschedules
  verbs:
  - list
  - patch
  - watch
- apiGroups:
  - cluster-orch.io
  resources:
  - clusterschedules/status
  verbs:
  - patch
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  verbs:
  - list
  - patch
- apiGroups:
  - karpenter.sh
  resources:
  - nodepools
  verbs:
  - list
  - watch
- apiGroups:
  - keda.sh
  resources:
  - scaledjobs
  - scaledobjects
  verbs:
  - list
  - patch
