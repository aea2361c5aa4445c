apiVersion: v1
kind: ServiceAccount
metadata: {name: ccm-cluster-orchestrator-metrics, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-orch-metrics}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-orch-metrics}
subjects:
  - {kind: ServiceAccount, name: ccm-cluster-orchestrator-metrics, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cluster-orch-metrics, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cluster-orch-metrics}
subjects:
  - {kind: ServiceAccount, name: ccm-cluster-orchestrator-metrics, namespace: kube-system}
---
# Bind people and tools to this role to let them see the dashboard.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-orch-viewer}
rules:
  - {apiGroups: [cluster-orch.io], resources: [dashboards], verbs: [get]}
  - {apiGroups: [""], resources: [serviceaccounts/token], resourceNames: [cluster-orch-viewer], verbs: [create]}
  - {apiGroups: [""], resources: [services], resourceNames: [cluster-telemetry-collector], verbs: [get]}
  - {apiGroups: [""], resources: [services/proxy], resourceNames: ["cluster-telemetry-collector:http"], verbs: [get, create]}
---
# The command line shows the collector a short-lived token of this account, which has no other right.
apiVersion: v1
kind: ServiceAccount
metadata: {name: cluster-orch-viewer, namespace: kube-system}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-orch-dashboard}
rules:
  - {apiGroups: [cluster-orch.io], resources: [dashboards], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-orch-dashboard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-orch-dashboard}
subjects:
  - {kind: ServiceAccount, name: cluster-orch-viewer, namespace: kube-system}
