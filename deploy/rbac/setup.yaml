---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cluster-orch-setup
rules:
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - get
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - capacitybuffers.autoscaling.x-k8s.io
  - ec2nodeclasses.karpenter.k8s.aws
  - nodeclaims.karpenter.sh
  - nodeoverlays.karpenter.sh
  - nodepools.karpenter.sh
  resources:
  - customresourcedefinitions
  verbs:
  - create
  - patch
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - clusterorchestratorconfigs.cluster-orch.io
  - clusterschedules.cluster-orch.io
  - vparules.cluster-orch.io
  - workloaddistributionrules.ccm.harness.io
  resources:
  - customresourcedefinitions
  verbs:
  - create
  - patch
- apiGroups:
  - autoscaling.x-k8s.io
  resources:
  - capacitybuffers
  verbs:
  - list
- apiGroups:
  - cluster-orch.io
  resources:
  - clusterorchestratorconfigs
  verbs:
  - create
  - patch
- apiGroups:
  - karpenter.k8s.aws
  resources:
  - ec2nodeclasses
  verbs:
  - create
  - list
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  - nodeoverlays
  verbs:
  - list
- apiGroups:
  - karpenter.sh
  resources:
  - nodepools
  verbs:
  - create
  - list
