package main

import (
	"fmt"

	"github.com/samber/lo"
)

const poolName = "default"

// nodePool allows spot and on-demand nodes of the c, m and r families with the given numbers of vCPUs.
func nodePool(vCPUs, disruption string) string {
	return fmt.Sprintf(`
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %s}
spec:
  disruption: {%s}
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [c, m, r]}
        - {key: karpenter.k8s.aws/instance-generation, operator: Gt, values: ["4"]}
        - {key: karpenter.k8s.aws/instance-cpu, operator: In, values: [%s]}
`, poolName, disruption, vCPUs)
}

func config(spec string) string {
	return fmt.Sprintf(`
apiVersion: cluster-orch.io/v1alpha1
kind: ClusterOrchestratorConfig
metadata: {name: default}
spec: {%s}
`, spec)
}

// service is a Deployment whose pods ask for 2 GiB for each vCPU.
type service struct {
	name                             string
	replicas, milliCPU, graceSeconds int
	// maxUnavailable is that of its PodDisruptionBudget. With zero it has none.
	maxUnavailable int
}

// mixedServices ask for 101 vCPUs.
var mixedServices = append([]service{
	{name: "web", replicas: 60, milliCPU: 500, graceSeconds: 30, maxUnavailable: 15},
	{name: "api", replicas: 24, milliCPU: 1000, graceSeconds: 30, maxUnavailable: 3},
	{name: "cache", replicas: 8, milliCPU: 1000, graceSeconds: 10, maxUnavailable: 1},
	{name: "worker", replicas: 30, milliCPU: 1000, graceSeconds: 60},
	{name: "encoder", replicas: 4, milliCPU: 1000, graceSeconds: 90},
}, service{name: "single", replicas: 1, milliCPU: 500, graceSeconds: 30}.times(10)...)

func (s service) times(n int) []service {
	return lo.Times(n, func(i int) service {
		numbered := s
		numbered.name = fmt.Sprint(s.name, "-", i)
		return numbered
	})
}

func (s service) manifest() string {
	text := fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  replicas: %[2]d
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      terminationGracePeriodSeconds: %[3]d
      containers: [{name: app, image: app, resources: {requests: {cpu: %[4]dm, memory: %[5]dMi}}}]
`, s.name, s.replicas, s.graceSeconds, s.milliCPU, s.milliCPU*2048/1000)
	if s.maxUnavailable == 0 {
		return text
	}
	return text + fmt.Sprintf(`---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: %[1]s}
spec: {maxUnavailable: %[2]d, selector: {matchLabels: {app: %[1]s}}}
`, s.name, s.maxUnavailable)
}
