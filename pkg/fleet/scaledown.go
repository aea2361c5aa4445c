package fleet

import (
	"cmp"
	"hash/crc32"
	"maps"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// A ReplicaSet that shrinks takes its pods from all over the cluster, and leaves holes that only evictions
// can close. Deletion costs have it take them from the smallest nodes, which then empty by themselves.

const (
	// ranks bounds those of nodes. Costs stay too small to change what evicting a pod is taken to disturb.
	ranks = 200_000
	// mostCosts bounds the pods that one search writes to.
	mostCosts = 200
)

// colony is one ReplicaSet's pods on one node.
type colony struct {
	node *member
	rank int
	pods []*corev1.Pod
}

// orderScaleDowns gives deletion costs to the pods of the ReplicaSets that grow and shrink, and takes ours from those that must have none.
func (s *search) orderScaleDowns() {
	s.giveUpFirst(s.view.members)
	on := s.Settings.OrderScaleDowns && !s.Settings.Disabled && !s.Settings.DryRun
	sets, marked := s.replicaSets()
	for _, owner := range slices.Sorted(maps.Keys(sets)) {
		set := sets[owner]
		if !s.Churn.swinging[owner] && !marked[owner] {
			continue
		}
		keys := spreadKeys(set[0].pods[0])
		free := on && len(keys) <= 1 && lo.SomeBy(set, func(c colony) bool { return c.node.claim != nil }) &&
			!lo.SomeBy(set, func(c colony) bool { return lo.SomeBy(c.pods, HasOwnDeletionCost) })
		slices.SortStableFunc(set, func(a, b colony) int { return cmp.Compare(b.rank, a.rank) })
		switch {
		case !free:
			lo.ForEach(set, func(c colony, _ int) { s.deal(c.pods, make([]string, len(c.pods))) })
		case len(keys) == 0:
			s.stack(set)
		default:
			s.level(set, keys[0])
		}
	}
}

// giveUpFirst takes our costs from the pods of nodes that are going, so that a scale-down does not spare them.
func (c *Changes) giveUpFirst(members []*member) {
	for _, m := range members {
		if m.going() {
			c.deal(m.movable, make([]string, len(m.movable)))
		}
	}
}

func (m *member) going() bool { return m.doomed || m.deleted() || m.draining() }

// replicaSets returns each ReplicaSet's pods on nodes that stay, and those sets in which some pod has a cost of ours.
func (v *view) replicaSets() (sets map[types.UID][]colony, marked map[types.UID]bool) {
	sets, marked = map[types.UID][]colony{}, map[types.UID]bool{}
	for _, m := range v.members {
		rank := m.rank()
		for _, pod := range lo.Ternary(m.going(), nil, m.movable) {
			owner := metav1.GetControllerOfNoCopy(pod)
			if owner == nil || owner.Kind != "ReplicaSet" {
				continue
			}
			set := sets[owner.UID]
			if len(set) == 0 || set[len(set)-1].node != m {
				set = append(set, colony{node: m, rank: rank})
				sets[owner.UID] = set
			}
			if set[len(set)-1].pods = append(set[len(set)-1].pods, pod); !v.Churn.swinging[owner.UID] && pod.Annotations[v1alpha1.DeletionCost] != "" {
				marked[owner.UID] = true
			}
		}
	}
	return sets, marked
}

// rank is lower for a node whose replicas should go sooner. It never changes, so most pods are written to once.
func (m *member) rank() int {
	if m.claim == nil || m.node == nil {
		return ranks - 1 // a foreign node's room is paid for in any case
	}
	size := replicas{count: 1, cpu: room(m.node, corev1.ResourceCPU), memory: room(m.node, corev1.ResourceMemory)}.bulk()
	return min(1+int(size), ranks/100-2)*100 + int(crc32.ChecksumIEEE([]byte(m.name()))%100)
}

// stack has replicas go by the ranks of their nodes. Two go last, in different zones, spot pools or nodes if any are.
func (c *Changes) stack(set []colony) {
	other := -1
	for _, key := range []string{corev1.LabelHostname, corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone} {
		if i := slices.IndexFunc(set, func(o colony) bool { return o.node.node.Labels[key] != set[0].node.node.Labels[key] }); i >= 0 {
			other = i
		}
	}
	for i, o := range set {
		costs := slices.Repeat([]string{strconv.Itoa(o.rank)}, len(o.pods))
		if i == 0 || i == other {
			costs[0] = strconv.Itoa(ranks + o.rank)
		}
		c.deal(o.pods, costs)
	}
}

// level has replicas go from the domain that has most of them, and within that by the ranks of their nodes.
func (c *Changes) level(set []colony, topologyKey string) {
	const step = 1000
	counts := map[string]int{}
	for _, o := range set {
		domain := o.node.node.Labels[topologyKey]
		c.deal(o.pods, lo.Times(len(o.pods), func(i int) string { return strconv.Itoa(5*ranks - step*(counts[domain]+i) + o.rank*step/ranks) }))
		counts[domain] += len(o.pods)
	}
}

// spreadKeys lists the topology keys over which a pod asks to be spread in a way that a scale-down could undo.
func spreadKeys(pod *corev1.Pod) []string {
	return lo.Union(
		lo.Map(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint, _ int) string { return c.TopologyKey }),
		lo.Map(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).PodAntiAffinity).PreferredDuringSchedulingIgnoredDuringExecution, func(t corev1.WeightedPodAffinityTerm, _ int) string {
			return t.PodAffinityTerm.TopologyKey
		}),
	)
}

// deal gives each pod one of the costs, where "" is none of ours. A pod that has one of them keeps it.
func (c *Changes) deal(pods []*corev1.Pod, costs []string) {
	lacking := lo.Filter(pods, func(pod *corev1.Pod, _ int) bool {
		ours := pod.Annotations[v1alpha1.DeletionCost]
		i := slices.Index(costs, ours)
		if i < 0 || ours != "" && pod.Annotations[corev1.PodDeletionCost] != ours {
			return true
		}
		costs = slices.Delete(costs, i, i+1)
		return false
	})
	for i, pod := range lo.Slice(lacking, 0, mostCosts-len(c.Pods)) {
		after := WithoutDeletionCost(pod)
		for _, key := range lo.Ternary(costs[i] == "", nil, []string{v1alpha1.DeletionCost, corev1.PodDeletionCost}) {
			metav1.SetMetaDataAnnotation(&after.ObjectMeta, key, costs[i])
		}
		c.Pods = append(c.Pods, Edit[*corev1.Pod]{pod, after})
	}
}

// HasOwnDeletionCost reports whether a pod has a deletion cost that the autoscaler did not give it.
func HasOwnDeletionCost(pod *corev1.Pod) bool {
	cost := pod.Annotations[corev1.PodDeletionCost]
	return cost != "" && cost != pod.Annotations[v1alpha1.DeletionCost]
}

// WithoutDeletionCost returns a copy of a pod without the deletion cost that the autoscaler gave it.
func WithoutDeletionCost(pod *corev1.Pod) *corev1.Pod {
	after := pod.DeepCopy()
	if delete(after.Annotations, v1alpha1.DeletionCost); !HasOwnDeletionCost(pod) {
		delete(after.Annotations, corev1.PodDeletionCost)
	}
	return after
}
