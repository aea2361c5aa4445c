# The interrupt listener; see docs/listener.md. Set the image before you apply it.
# The policy comes first, so that the account never has its rights without it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: cluster-orch-interrupt-listener}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
    - name: is-the-listener
      expression: request.userInfo.username == "system:serviceaccount:kube-system:ccm-cluster-orchestrator-interruption"
  variables:
    - {name: after, expression: dyn(object.metadata)}
    - {name: before, expression: dyn(oldObject.metadata)}
  validations:
    - expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]) == [object.metadata.name]
      message: the interrupt listener may change only the node that its pod runs on
      reason: Forbidden
    - expression: >-
        object.spec == oldObject.spec &&
        variables.after.transformMap(k, v, !(k in ["annotations", "managedFields"]), v) ==
        variables.before.transformMap(k, v, !(k in ["annotations", "managedFields"]), v) &&
        object.metadata.?annotations.orValue({}).transformMap(k, v, k != "cluster-orch.io/notice", v) ==
        oldObject.metadata.?annotations.orValue({}).transformMap(k, v, k != "cluster-orch.io/notice", v)
      message: the interrupt listener may change only the annotation cluster-orch.io/notice
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: cluster-orch-interrupt-listener}
spec:
  policyName: cluster-orch-interrupt-listener
  validationActions: [Deny]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: ccm-cluster-orchestrator-interruption, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cluster-orch-interrupt-listener}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cluster-orch-interrupt-listener}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-orch-interrupt-listener}
subjects:
  - {kind: ServiceAccount, name: ccm-cluster-orchestrator-interruption, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: cluster-orch-interrupt-listener, namespace: kube-system}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: cluster-orch-interrupt-listener}}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template:
    metadata: {labels: {app.kubernetes.io/name: cluster-orch-interrupt-listener}}
    spec:
      serviceAccountName: ccm-cluster-orchestrator-interruption
      # With the default hop limit of 1, a metadata token does not reach a pod's own network.
      hostNetwork: true
      tolerations: [{operator: Exists}]
      nodeSelector: {kubernetes.io/os: linux}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: karpenter.sh/nodepool, operator: Exists}]
      containers:
        - name: listener
          image: cluster-orch-interrupt-listener
          args: [--node=$(NODE_NAME), --metadata-endpoint=http://169.254.169.254]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: GOMAXPROCS, value: "1"}
          resources:
            requests: {cpu: 5m, memory: 25Mi}
            limits: {memory: 50Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
