package e2e_test

import (
	"cmp"
	"fmt"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox/kubelet"
)

const (
	startupTaint = "startupTaints: [{key: example.com/starting, effect: NoSchedule}]"
	oneGPU       = "cpu: 3, nvidia.com/gpu: 1"
)

func families(names string) string {
	return "{key: karpenter.k8s.aws/instance-family, operator: In, values: [" + names + "]}"
}

func instanceTypes(names string) string {
	return "{key: node.kubernetes.io/instance-type, operator: In, values: [" + names + "]}"
}

// pool is a team's NodePool. The fields after the first two are optional lines of YAML.
type pool struct {
	team, requirements                                                string
	capacityTypes, class, annotations, spec, templateSpec, disruption string
}

func (p pool) yaml() string {
	return fmt.Sprintf(`
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: %[1]s, annotations: {%[5]s}}
spec:
  disruption: {%[8]s}
  %[6]s
  template:
    metadata: {labels: {team: %[1]s}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: %[4]s}
      requirements: [%[2]s, {key: karpenter.sh/capacity-type, operator: In, values: [%[3]s]}]
      %[7]s
`, p.team, p.requirements, cmp.Or(p.capacityTypes, "on-demand"), cmp.Or(p.class, "default"), p.annotations, p.spec, p.templateSpec,
		cmp.Or(p.disruption, "consolidateAfter: Never"))
}

// app is a Deployment. Its name defaults to its team's, and its replicas to one.
type app struct {
	team, name, resources, annotations, podSpec string
	replicas                                    int
}

func (a app) yaml() string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[2]s}
spec:
  replicas: %[3]d
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}, annotations: {%[6]s}}
    spec:
      nodeSelector: {team: %[1]s}
      containers: [{name: app, image: app, resources: {limits: {%[4]s}}}]
      %[5]s
`, a.team, cmp.Or(a.name, a.team), cmp.Or(a.replicas, 1), a.resources, a.podSpec, a.annotations)
}

func disruptionBudget(app, rule string) string {
	return fmt.Sprintf("\napiVersion: policy/v1\nkind: PodDisruptionBudget\nmetadata: {name: %[1]s}\nspec: {selector: {matchLabels: {app: %[1]s}}, %[2]s}", app, rule)
}

func daemonSet(team, name, annotations, tolerations, resources string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %[1]s-%[2]s}
spec:
  selector: {matchLabels: {app: %[1]s-%[2]s}}
  template:
    metadata: {labels: {app: %[1]s-%[2]s}, annotations: {%[3]s}}
    spec:
      nodeSelector: {team: %[1]s}
      tolerations: [%[4]s]
      containers: [{name: agent, image: %[2]s, resources: {requests: {%[5]s}}}]
`, team, name, annotations, tolerations, resources)
}

func devicePlugin(team string) string { return daemonSet(team, "device-plugin", "", "", "") }

// networkAgent lifts startupTaint.
func networkAgent(team string) string {
	return daemonSet(team, "network", kubelet.RemovesTaint+": example.com/starting", "{key: example.com/starting, operator: Exists}", "")
}
