package upstream

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// host is a node of the input or a claim of the plan, with its final pods.
type host struct {
	name string
	// labels are those planned, and variants all that the node might turn out to have.
	labels       map[string]string
	variants     []map[string]string
	taints       []corev1.Taint
	bound, added []planner.Group
	// requirements caches labels in the form that predicates take.
	requirements scheduling.Requirements
}

// needs is what one pod asks of a node.
type needs struct {
	requests corev1.ResourceList
	ports    []scheduling.HostPort
	terms    []scheduling.Requirements
}

func (c *checker) needsOf(pod *corev1.Pod) *needs {
	if n, ok := c.needs[pod]; ok {
		return n
	}
	n := &needs{requests: resources.RequestsForPods(pod), ports: scheduling.GetHostPorts(pod), terms: nodeTerms(pod)}
	c.needs[pod] = n
	return n
}

// nodeTerms lists a pod's alternative requirements, each with the node selector folded in.
func nodeTerms(pod *corev1.Pod) (alternatives []scheduling.Requirements) {
	terms := lo.FromPtr(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution).NodeSelectorTerms
	for _, term := range lo.CoalesceSliceOrEmpty(terms, []corev1.NodeSelectorTerm{{}}) {
		requirements := scheduling.NewLabelRequirements(pod.Spec.NodeSelector)
		requirements.Add(scheduling.NewNodeSelectorRequirements(term.MatchExpressions...).Values()...)
		alternatives = append(alternatives, requirements)
	}
	return alternatives
}

func meetsOne(node scheduling.Requirements, alternatives []scheduling.Requirements) bool {
	return len(alternatives) == 0 || slices.ContainsFunc(alternatives, func(r scheduling.Requirements) bool { return node.IsCompatible(r) })
}

func tolerates(pod *corev1.Pod, taints []corev1.Taint) bool {
	hard := lo.Reject(taints, func(t corev1.Taint, _ int) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule })
	return scheduling.Taints(hard).ToleratesPod(pod) == nil
}

// checkFit checks the pods added to a host against one form that it may take.
func (c *checker) checkFit(h *host, labels map[string]string, allocatable corev1.ResourceList, attachLimits map[string]int) error {
	node := scheduling.NewLabelRequirements(labels)
	for _, group := range h.added {
		switch {
		case !tolerates(group.Pod, h.taints):
			return fmt.Errorf("%s does not tolerate the taints", group.Workload)
		case !meetsOne(node, c.needsOf(group.Pod).terms):
			return fmt.Errorf("%s does not select the node: %w", group.Workload, node.Compatible(c.needsOf(group.Pod).terms[0]))
		case !meetsOne(node, group.VolumeTopology):
			return fmt.Errorf("the volumes of %s cannot attach there", group.Workload)
		}
	}
	daemons := lo.FilterMap(c.in.Daemons, func(pod *corev1.Pod, _ int) (planner.Group, bool) {
		return planner.Group{Pod: pod, Count: 1}, tolerates(pod, h.taints) && meetsOne(node, c.needsOf(pod).terms)
	})
	present, others := lo.FilterReject(h.bound, func(group planner.Group, _ int) bool { return isDaemon(group) })
	total := resources.Merge(c.requests(others), c.requests(h.added), resources.MaxResources(c.requests(daemons), c.requests(present)))
	if !resources.Fits(total, allocatable) {
		return fmt.Errorf("requests of %s exceed the allocatable %s", resources.String(total), resources.String(allocatable))
	}
	for driver, limit := range attachLimits {
		volumes := func(group planner.Group) int { return group.Count * group.Volumes[driver] }
		if added := lo.SumBy(h.added, volumes); added > 0 && added+lo.SumBy(h.bound, volumes) > limit {
			return fmt.Errorf("the pods attach more than %d volumes of %s", limit, driver)
		}
	}
	return c.checkPorts(slices.Concat(h.bound, daemons), h.added)
}

func (c *checker) requests(groups []planner.Group) corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, group := range groups {
		for name, quantity := range c.needsOf(group.Pod).requests {
			sum := quantity.DeepCopy()
			sum.Mul(int64(group.Count))
			sum.Add(total[name])
			total[name] = sum
		}
	}
	return total
}

func (c *checker) checkPorts(present, added []planner.Group) error {
	usage := scheduling.NewHostPortUsage()
	for i, group := range slices.Concat(present, added) {
		ports := c.needsOf(group.Pod).ports
		if len(ports) == 0 {
			continue
		}
		user := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}}
		if i >= len(present) && (group.Count > 1 || usage.Conflicts(user, ports) != nil) {
			return fmt.Errorf("a host port of %s is taken", group.Workload)
		}
		usage.Add(user, ports)
	}
	return nil
}
