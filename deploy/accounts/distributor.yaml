apiVersion: v1
kind: ServiceAccount
metadata: {name: ccm-cluster-orchestrator-distributor, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-orch-distributor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-orch-distributor}
subjects:
  - {kind: ServiceAccount, name: ccm-cluster-orchestrator-distributor, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: cluster-orch-distributor, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: cluster-orch-distributor}
subjects:
  - {kind: ServiceAccount, name: ccm-cluster-orchestrator-distributor, namespace: kube-system}
---
# The distributor fills these two in. They are installed empty so that it needs no right to create either kind.
apiVersion: v1
kind: Secret
metadata: {name: cluster-orch-distributor, namespace: kube-system}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: cluster-orch-distributor}
