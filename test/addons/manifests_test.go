package addons_test

import (
	"cmp"
	"fmt"
	"time"
)

// team is a namespace and its NodePool.
type team struct{ name, instanceTypes, capacityTypes, disruption string }

func (t team) yaml() string {
	return fmt.Sprintf(`
apiVersion: v1
kind: Namespace
metadata: {name: %[1]s}
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %[1]s}
spec:
  disruption: {%[4]s}
  template:
    metadata: {labels: {team: %[1]s}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: node.kubernetes.io/instance-type, operator: In, values: [%[2]s]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [%[3]s]}
`, t.name, t.instanceTypes, cmp.Or(t.capacityTypes, "spot, on-demand"), cmp.Or(t.disruption, "consolidateAfter: Never"))
}

// app is a Deployment, unless it has another kind. selector, spec and podSpec are optional YAML.
type app struct {
	team, name, kind, requests, selector, spec, podSpec string
	replicas                                            int
}

func (a app) yaml() string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: %[3]s
metadata: {namespace: %[1]s, name: %[2]s}
spec:
  replicas: %[4]d
  selector: {matchLabels: {app: %[2]s}}
  %[7]s
  template:
    metadata: {labels: {app: %[2]s}}
    spec:
      nodeSelector: {team: %[1]s, %[6]s}
      containers: [{name: app, image: app, resources: {requests: {%[5]s}}}]
      %[8]s
`, a.team, a.name, cmp.Or(a.kind, "Deployment"), a.replicas, cmp.Or(a.requests, "cpu: 10m"), a.selector, a.spec, a.podSpec)
}

func (a app) budget(rule string) string {
	return fmt.Sprintf("apiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {namespace: %s, name: %s}\nspec: {selector: {matchLabels: {app: %[2]s}}, %s}", a.team, a.name, rule)
}

func (a app) hpa() string {
	return fmt.Sprintf(`
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {namespace: %s, name: %s}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: %[2]s}, minReplicas: %d, maxReplicas: 10}
`, a.team, a.name, a.replicas)
}

func distributionRule(namespace, spec string) string {
	return fmt.Sprintf("apiVersion: ccm.harness.io/v1\nkind: WorkloadDistributionRule\nmetadata: {name: %s}\nspec: {namespace: %[1]s, %s}", namespace, spec)
}

// asleepNow is a schedule whose downtime began an hour ago and ends in two.
func asleepNow(name, spec string) string {
	now := time.Now().UTC()
	return fmt.Sprintf(`
apiVersion: cluster-orch.io/v1alpha1
kind: ClusterSchedule
metadata: {name: %s}
spec: {downtime: [{days: [MON, TUE, WED, THU, FRI, SAT, SUN], timeZone: UTC, startTime: "%s", endTime: "%s"}], %s}
`, name, now.Add(-time.Hour).Format("15:04"), now.Add(2*time.Hour).Format("15:04"), spec)
}
