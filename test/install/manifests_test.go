package install_test

import (
	"fmt"
	"strings"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

// karpenter is stock Karpenter, labelled as by its own chart.
const karpenter = `
{apiVersion: v1, kind: Namespace, metadata: {name: karpenter}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: karpenter, namespace: karpenter}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: karpenter}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: karpenter, namespace: karpenter}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: karpenter, namespace: karpenter, labels: {app.kubernetes.io/name: karpenter}}
spec:
  selector: {matchLabels: {app: karpenter}}
  template:
    metadata: {labels: {app: karpenter}}
    spec:
      serviceAccountName: karpenter
      nodeSelector: {kubernetes.io/hostname: system-0}
      tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
      containers:
        - name: controller
          image: ` + sandbox.Registry + `/karpenter
          ports: [{name: metrics, containerPort: 8080}, {name: http, containerPort: 8081}]
          readinessProbe: {httpGet: {path: /readyz, port: http}}
          env:
            - {name: CLUSTER_NAME, value: sandbox}
            - {name: AWS_REGION, value: us-east-1}
            - {name: LEADER_ELECTION_NAMESPACE, value: karpenter}
            - {name: METRICS_PORT, value: "8080"}
            - {name: HEALTH_PROBE_PORT, value: "8081"}
            - {name: CPU_REQUESTS, value: "2000"}
            - {name: BATCH_MAX_DURATION, value: 7s}
`

const storage = `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: disk, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
provisioner: kubernetes.io/no-provisioner
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: disk}
spec: {storageClassName: disk, capacity: {storage: 5Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /disk}}
`

// pausedPool is one whose nodes each hold one pod of an app, and are never consolidated.
const pausedPool = `
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: fleet}
spec:
  disruption: {consolidateAfter: Never}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: harness-default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m5.large]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
`

// asleep puts the namespace office to sleep for good.
const asleep = `
apiVersion: cluster-orch.io/v1alpha1
kind: ClusterSchedule
metadata: {name: always}
spec:
  namespaces: [office]
  downtime: [{days: [MON, TUE, WED, THU, FRI, SAT, SUN], timeZone: UTC}]
`

func app(namespace, name string, replicas int, requests, podSpec string) string {
	return fmt.Sprintf(`
{apiVersion: v1, kind: Namespace, metadata: {name: %[1]s}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[2]s, namespace: %[1]s}
spec:
  replicas: %[3]d
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      containers: [{name: app, image: %[2]s, resources: {requests: {%[4]s}}}]
      %[5]s
`, namespace, name, replicas, requests, podSpec)
}

var gpuPool = strings.NewReplacer("fleet", "gpu", "m5.large", "g5.xlarge").Replace(pausedPool)

const gpuPod = `{apiVersion: v1, kind: Pod, metadata: {name: gpu, namespace: shop}, spec: {containers: [{name: a, image: a, resources: {limits: {nvidia.com/gpu: 1}}}]}}`
