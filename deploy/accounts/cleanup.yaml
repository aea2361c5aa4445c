apiVersion: v1
kind: ServiceAccount
metadata: {name: ccm-cluster-orchestrator-cleanup, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-orch-cleanup}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-orch-cleanup}
subjects:
  - {kind: ServiceAccount, name: ccm-cluster-orchestrator-cleanup, namespace: kube-system}
