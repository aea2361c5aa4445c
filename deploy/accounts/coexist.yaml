# What the operator needs besides, in coexist mode only.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-orch-coexist}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-orch-coexist}
subjects:
  - {kind: ServiceAccount, name: ccm-cluster-orchestrator-operator, namespace: kube-system}
