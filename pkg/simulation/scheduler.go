package simulation

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

// fullSearch is the fewest feasible nodes that kube-scheduler looks for.
const fullSearch = 100

// schedule tries each unbound pod once, by priority and then in the order of the queue.
func (s *Simulation) schedule() {
	slices.SortStableFunc(s.queue, func(a, b *pod) int { return cmp.Compare(lo.FromPtr(b.Spec.Priority), lo.FromPtr(a.Spec.Priority)) })
	nodes := lo.Filter(s.nodes, func(n *Node, _ int) bool { return n.Object != nil })
	s.queue = slices.DeleteFunc(s.queue, func(p *pod) bool {
		feasible := s.feasible(p, nodes)
		if len(feasible) == 0 {
			s.markUnschedulable(p)
			return false
		}
		s.bind(p, s.best(p, feasible))
		if p.pinned == nil {
			s.trace("%s is bound to %s", p.Name, p.node.Name)
		}
		s.After(startTime, func() { s.turnPodReady(p) })
		return true
	})
}

// feasible stops once it has enough nodes, and the next search goes on from there.
func (s *Simulation) feasible(p *pod, nodes []*Node) (found []*Node) {
	if p.pinned != nil {
		return lo.Ternary(p.fits(p.pinned), []*Node{p.pinned}, nil)
	}
	enough := max(fullSearch, len(nodes)*max(5, 50-len(nodes)/125)/100)
	var rules []func(*Node) bool
	for range nodes {
		s.nextNode = (s.nextNode + 1) % len(nodes)
		n := nodes[s.nextNode]
		if !p.fits(n) {
			continue
		}
		if rules == nil {
			rules = s.topologyRules(p, nodes)
		}
		if lo.EveryBy(rules, func(allows func(*Node) bool) bool { return allows(n) }) {
			if found = append(found, n); len(found) == enough {
				break
			}
		}
	}
	return found
}

// fits applies the filters that look at one node only.
func (p *pod) fits(n *Node) bool {
	if !tolerates(p.Pod, n) || (n.Object.Spec.Unschedulable && !toleratesTaint(p.Pod, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})) {
		return false
	}
	for name, amount := range p.workload.requests {
		if amount > 0 && n.used[name]+amount > n.allocatable[name] {
			return false
		}
	}
	for _, port := range scheduling.GetHostPorts(p.Pod) {
		if slices.ContainsFunc(n.pods, func(other *pod) bool { return slices.ContainsFunc(scheduling.GetHostPorts(other.Pod), port.Matches) }) {
			return false
		}
	}
	ok, _ := p.workload.affinity.Match(n.Object)
	return ok
}

func tolerates(p *corev1.Pod, n *Node) bool {
	return lo.EveryBy(n.Object.Spec.Taints, func(t corev1.Taint) bool {
		return t.Effect == corev1.TaintEffectPreferNoSchedule || toleratesTaint(p, t)
	})
}

func toleratesTaint(p *corev1.Pod, taint corev1.Taint) bool {
	return slices.ContainsFunc(p.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Effect == "" || t.Effect == taint.Effect) && (t.Key == "" || t.Key == taint.Key) && (t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
	})
}

// topologyRules returns the filters that look at other nodes' pods. The result is not nil.
func (s *Simulation) topologyRules(p *pod, nodes []*Node) []func(*Node) bool {
	rules := []func(*Node) bool{}
	for _, c := range p.Spec.TopologySpreadConstraints {
		if c.WhenUnsatisfiable == corev1.DoNotSchedule {
			rules = append(rules, s.spreadRule(p, c, nodes))
		}
	}
	apart := func(key string, others []*Workload) {
		counts := countPods(others, key, func(*pod) bool { return true })
		rules = append(rules, func(n *Node) bool { return counts[n.Object.Labels[key]] == 0 })
	}
	for _, term := range antiAffinityOf(p.Pod).RequiredDuringSchedulingIgnoredDuringExecution {
		apart(term.TopologyKey, s.selectedBy(term, p.Pod))
	}
	for _, w := range s.workloads {
		for _, term := range antiAffinityOf(w.template).RequiredDuringSchedulingIgnoredDuringExecution {
			if w != p.workload && slices.Contains(s.selectedBy(term, w.template), p.workload) {
				apart(term.TopologyKey, []*Workload{w})
			}
		}
	}
	for _, term := range affinityOf(p.Pod).RequiredDuringSchedulingIgnoredDuringExecution {
		wanted := s.selectedBy(term, p.Pod)
		counts := countPods(wanted, term.TopologyKey, func(*pod) bool { return true })
		if len(counts) > 0 || !slices.Contains(wanted, p.workload) {
			rules = append(rules, func(n *Node) bool { return counts[n.Object.Labels[term.TopologyKey]] > 0 })
		}
	}
	return rules
}

// spreadRule counts the domains of tainted nodes too, unless the constraint says otherwise, but no terminating pod.
func (s *Simulation) spreadRule(p *pod, c corev1.TopologySpreadConstraint, nodes []*Node) func(*Node) bool {
	counted := func(n *Node) bool {
		matches, _ := p.workload.affinity.Match(n.Object)
		return (matches || lo.FromPtr(c.NodeAffinityPolicy) == corev1.NodeInclusionPolicyIgnore) &&
			(lo.FromPtr(c.NodeTaintsPolicy) != corev1.NodeInclusionPolicyHonor || tolerates(p.Pod, n))
	}
	workloads := s.selected(c.LabelSelector, p.Namespace)
	counts := countPods(workloads, c.TopologyKey, func(other *pod) bool { return other.active() && counted(other.node) })
	for _, n := range nodes {
		if domain, ok := n.Object.Labels[c.TopologyKey]; ok && !lo.HasKey(counts, domain) && counted(n) {
			counts[domain] = 0
		}
	}
	least := lo.Ternary(len(counts) < int(lo.FromPtr(c.MinDomains)), 0, lo.Min(lo.Values(counts)))
	self := lo.Count(workloads, p.workload)
	return func(n *Node) bool {
		domain, ok := n.Object.Labels[c.TopologyKey]
		return ok && counts[domain]+self-least <= int(c.MaxSkew)
	}
}

// countPods counts bound pods by the value of a node label.
func countPods(workloads []*Workload, key string, counts func(*pod) bool) map[string]int {
	byDomain := map[string]int{}
	for _, w := range workloads {
		for _, p := range w.pods {
			if p.node == nil || !counts(p) {
				continue
			}
			if domain, ok := p.node.Object.Labels[key]; ok {
				byDomain[domain]++
			}
		}
	}
	return byDomain
}

func (s *Simulation) selectedBy(term corev1.PodAffinityTerm, of *corev1.Pod) []*Workload {
	return s.selected(term.LabelSelector, lo.CoalesceSliceOrEmpty(term.Namespaces, []string{of.Namespace})...)
}

func affinityOf(p *corev1.Pod) corev1.PodAffinity {
	return lo.FromPtr(lo.FromPtr(p.Spec.Affinity).PodAffinity)
}

func antiAffinityOf(p *corev1.Pod) corev1.PodAntiAffinity {
	return lo.FromPtr(lo.FromPtr(p.Spec.Affinity).PodAntiAffinity)
}
