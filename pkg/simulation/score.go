package simulation

import (
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// best scores nodes from 0 to 100 for each of kube-scheduler's default plugins, and weighs them as it does. Ties are drawn.
func (s *Simulation) best(p *pod, nodes []*Node) *Node {
	if len(nodes) == 1 {
		return nodes[0]
	}
	taints, spread, wishes, company := taintScores(p, nodes), s.spreadScores(p, nodes), nodeAffinityScores(p, nodes), s.podAffinityScores(p, nodes)
	var leaders []*Node
	top := -1
	for i, n := range nodes {
		cpu, memory := p.fullness(n, corev1.ResourceCPU), p.fullness(n, corev1.ResourceMemory)
		leastAllocated, balanced := (int(100*(1-cpu))+int(100*(1-memory)))/2, int(100*(1-math.Abs(cpu-memory)/2))
		switch score := 3*taints[i] + 2*(spread[i]+wishes[i]+company[i]) + leastAllocated + balanced; {
		case score > top:
			top, leaders = score, []*Node{n}
		case score == top:
			leaders = append(leaders, n)
		}
	}
	return leaders[s.random.IntN(len(leaders))]
}

// fullness is the share of a resource that would be requested with the pod on the node.
func (p *pod) fullness(n *Node, name corev1.ResourceName) float64 {
	return min(1, float64(n.used[name]+p.workload.requests[name])/float64(n.allocatable[name]))
}

// scaled makes the greatest value 100.
func scaled(values []int) []int {
	most := max(1, slices.Max(values))
	return lo.Map(values, func(v, _ int) int { return 100 * v / most })
}

func taintScores(p *pod, nodes []*Node) []int {
	untolerated := lo.Map(nodes, func(n *Node, _ int) int {
		return lo.CountBy(n.Object.Spec.Taints, func(t corev1.Taint) bool { return !toleratesTaint(p.Pod, t) })
	})
	return lo.Map(scaled(untolerated), func(v, _ int) int { return 100 - v })
}

// systemSpread is what kube-scheduler gives the pods of a ReplicaSet or StatefulSet that have no constraints of their own.
var systemSpread = []corev1.TopologySpreadConstraint{
	{TopologyKey: corev1.LabelHostname, MaxSkew: 3, WhenUnsatisfiable: corev1.ScheduleAnyway},
	{TopologyKey: corev1.LabelTopologyZone, MaxSkew: 5, WhenUnsatisfiable: corev1.ScheduleAnyway},
}

func (s *Simulation) spreadScores(p *pod, nodes []*Node) []int {
	constraints := p.Spec.TopologySpreadConstraints
	system := len(constraints) == 0 && (p.workload.Kind == Deployment || p.workload.Kind == StatefulSet)
	crowding := make([]float64, len(nodes))
	for _, c := range lo.Ternary(system, systemSpread, constraints) {
		if c.WhenUnsatisfiable != corev1.ScheduleAnyway {
			continue
		}
		workloads := lo.Ternary(system, []*Workload{p.workload}, s.selected(c.LabelSelector, p.Namespace))
		counts := countPods(workloads, c.TopologyKey, func(other *pod) bool { return other.active() && (!system || !other.released()) })
		domains := lo.Map(nodes, func(n *Node, _ int) string { return n.Object.Labels[c.TopologyKey] })
		weight := math.Log(float64(len(lo.Uniq(domains)) + 2))
		for i, domain := range domains {
			crowding[i] += float64(counts[domain])*weight + float64(c.MaxSkew-1)
		}
	}
	least, most := math.Round(slices.Min(crowding)), math.Round(slices.Max(crowding))
	return lo.Map(crowding, func(c float64, _ int) int { return int(100 * (most + least - math.Round(c)) / max(most, 1)) })
}

func nodeAffinityScores(p *pod, nodes []*Node) []int {
	terms, err := nodeaffinity.NewPreferredSchedulingTerms(lo.FromPtr(lo.FromPtr(p.Spec.Affinity).NodeAffinity).PreferredDuringSchedulingIgnoredDuringExecution)
	if err != nil {
		return make([]int, len(nodes))
	}
	return scaled(lo.Map(nodes, func(n *Node, _ int) int { return int(terms.Score(n.Object)) }))
}

// podAffinityScores weighs the pod's own preferences, but not those of other pods about it.
func (s *Simulation) podAffinityScores(p *pod, nodes []*Node) []int {
	sums := make([]int, len(nodes))
	add := func(sign int, terms []corev1.WeightedPodAffinityTerm) {
		for _, t := range terms {
			counts := countPods(s.selectedBy(t.PodAffinityTerm, p.Pod), t.PodAffinityTerm.TopologyKey, func(*pod) bool { return true })
			for i, n := range nodes {
				sums[i] += sign * int(t.Weight) * counts[n.Object.Labels[t.PodAffinityTerm.TopologyKey]]
			}
		}
	}
	add(1, affinityOf(p.Pod).PreferredDuringSchedulingIgnoredDuringExecution)
	add(-1, antiAffinityOf(p.Pod).PreferredDuringSchedulingIgnoredDuringExecution)
	least := slices.Min(sums)
	return scaled(lo.Map(sums, func(v, _ int) int { return v - least }))
}
