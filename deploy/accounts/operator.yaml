apiVersion: v1
kind: ServiceAccount
metadata: {name: ccm-cluster-orchestrator-operator, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-orch-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-orch-operator}
subjects:
  - {kind: ServiceAccount, name: ccm-cluster-orchestrator-operator, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cluster-orch-operator, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cluster-orch-operator}
subjects:
  - {kind: ServiceAccount, name: ccm-cluster-orchestrator-operator, namespace: kube-system}
