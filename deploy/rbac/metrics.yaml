---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cluster-orch-metrics
rules:
- apiGroups:
  - ""
  resources:
  - events
  - nodes
  - pods
  verbs:
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - limitranges
  - namespaces
  - persistentvolumeclaims
  - persistentvolumes
  - replicationcontrollers
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - daemonsets
  - replicasets
  verbs:
  - list
- apiGroups:
  - apps
  resources:
  - deployments
  - statefulsets
  verbs:
  - list
  - watch
- apiGroups:
  - argoproj.io
  resources:
  - rollouts
  verbs:
  - list
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - autoscaling
  resources:
  - horizontalpodautoscalers
  verbs:
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - cronjobs
  verbs:
  - list
  - watch
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - list
- apiGroups:
  - ccm.harness.io
  resources:
  - workloaddistributionrules
  verbs:
  - list
  - watch
- apiGroups:
  - cluster-orch.io
  resources:
  - clusterorchestratorconfigs
  - clusterschedules
  - vparules
  verbs:
  - list
  - watch
- apiGroups:
  - karpenter.hypershift.openshift.io
  resources:
  - openshiftec2nodeclasses
  verbs:
  - list
- apiGroups:
  - karpenter.k8s.aws
  resources:
  - ec2nodeclasses
  verbs:
  - list
- apiGroups:
  - karpenter.sh
  resources:
  - nodeclaims
  - nodepools
  verbs:
  - list
  - watch
- apiGroups:
  - karpenter.sh
  resources:
  - nodeoverlays
  verbs:
  - list
- apiGroups:
  - keda.sh
  resources:
  - scaledjobs
  - scaledobjects
  verbs:
  - list
- apiGroups:
  - metrics.k8s.io
  resources:
  - pods
  verbs:
  - list
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - list
- apiGroups:
  - policy
  resources:
  - poddisruptionbudgets
  verbs:
  - list
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - list
- apiGroups:
  - storage.k8s.io
  resources:
  - storageclasses
  verbs:
  - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cluster-orch-metrics
  namespace: kube-system
rules:
- apiGroups:
  - ""
  resourceNames:
  - cluster-orch-prices
  resources:
  - configmaps
  verbs:
  - list
  - watch
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - cluster-orch-distributor
  - cluster-orch-operator
  - karpenter-leader-election
  resources:
  - leases
  verbs:
  - get
