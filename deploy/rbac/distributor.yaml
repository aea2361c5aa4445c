---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cluster-orch-distributor
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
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
  - get
  - update
- apiGroups:
  - apps
  resources:
  - replicasets
  - statefulsets
  verbs:
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - list
  - watch
- apiGroups:
  - ccm.harness.io
  resources:
  - workloaddistributionrules
  verbs:
  - list
  - watch
- apiGroups:
  - ccm.harness.io
  resources:
  - workloaddistributionrules/status
  verbs:
  - patch
- apiGroups:
  - cluster-orch.io
  resources:
  - clusterorchestratorconfigs
  verbs:
  - list
  - watch
- apiGroups:
  - cluster-orch.io
  resources:
  - clusterorchestratorconfigs/status
  verbs:
  - patch
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  - nodepools
  verbs:
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cluster-orch-distributor
  namespace: kube-system
rules:
- apiGroups:
  - ""
  resourceNames:
  - cluster-orch-distributor
  resources:
  - secrets
  verbs:
  - get
  - update
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - cluster-orch-distributor
  resources:
  - leases
  verbs:
  - get
  - update
