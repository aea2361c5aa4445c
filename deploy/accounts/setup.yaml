apiVersion: v1
kind: ServiceAccount
metadata: {name: ccm-cluster-orchestrator-setup, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-orch-setup}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-orch-setup}
subjects:
  - {kind: ServiceAccount, name: ccm-cluster-orchestrator-setup, namespace: kube-system}
