package soak_test

import (
	"fmt"
	"slices"

	"github.com/samber/lo"
)

const (
	// The steady NodePool has no spot, so all that happens to its nodes and pods is by choice.
	steadyPool, nodeBudget = "steady", 1
	foreignNode            = "system"
)

type service struct {
	name, pool, cpu string
	replicas        int
}

var (
	// guarded has a PodDisruptionBudget of one pod, and pinned is marked do-not-disrupt.
	guarded, pinned = service{"guarded", steadyPool, "700m", 6}, service{"pinned", steadyPool, "100m", 1}
	churning        = []service{{"web", "elastic", "500m", 12}, {"api", "elastic", "1", 6}, {"jobs", "elastic", "2500m", 3}, {"filler", steadyPool, "1200m", 5}}
)

func manifests() []string {
	return slices.Concat([]string{pool(steadyPool, "on-demand"), pool("elastic", "spot, on-demand"), `
apiVersion: cluster-orch.io/v1alpha1
kind: ClusterOrchestratorConfig
metadata: {name: default}
spec: {nodePreferences: {reverseFallbackInterval: 2m}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: guarded}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: guarded}}}
---
apiVersion: v1
kind: Namespace
metadata: {name: split}
---
apiVersion: ccm.harness.io/v1
kind: WorkloadDistributionRule
metadata: {name: split}
spec: {namespace: split, selector: All, distribution: {spot: 50, ondemand: 50}}
`, service{"split", "elastic", "300m", 6}.manifest("split")}, lo.Map(append(churning, guarded, pinned), func(s service, _ int) string { return s.manifest("default") }))
}

func pool(name, capacityTypes string) string {
	return fmt.Sprintf(`
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %s}
spec:
  disruption: {consolidateAfter: 10s, budgets: [{nodes: "%d"}]}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [%s]}
        - {key: karpenter.k8s.aws/instance-family, operator: In, values: [c6i, c6a, m6i, m6a]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ["9"]}
`, name, nodeBudget, capacityTypes)
}

func (s service) manifest(namespace string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, namespace: %[6]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}, annotations: {karpenter.sh/do-not-disrupt: "%[5]t"}}
    spec:
      nodeSelector: {karpenter.sh/nodepool: %[3]s}
      containers: [{name: app, image: app, resources: {requests: {cpu: %[4]s, memory: 1Gi}}}]
`, s.name, s.replicas, s.pool, s.cpu, s == pinned, namespace)
}
