package fleet

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// input describes the cluster as it will be once the moves under way are done. See inputAsIs.
func (v *view) input(pods []*corev1.Pod) (in planner.Input, members []*member) {
	in, members = v.inputAsIs(pods)
	if len(v.moves) == 0 {
		return in, members
	}
	nodes := map[*member]*planner.Node{}
	for i, m := range members {
		nodes[m] = &in.Nodes[i]
	}
	for _, mv := range v.moves {
		for _, source := range mv.sources {
			nodes[source].Closed = true
			nodes[source].Pods = slices.DeleteFunc(nodes[source].Pods, func(g planner.Group) bool {
				target := nodes[source.targets[g.Pod]]
				if target != nil && target != nodes[source] {
					target.Pods = append(target.Pods, g)
				}
				return target != nil
			})
		}
	}
	return in, members
}

// inputAsIs describes the cluster to the planner, with one group for each of the
// given pods. Node i is members[i]; deleted members are left out.
func (v *view) inputAsIs(pods []*corev1.Pod) (in planner.Input, members []*member) {
	in = planner.Input{
		Groups: v.groups(pods), Daemons: v.Daemons, Namespaces: v.Namespaces, Premiums: v.riskPremiums(), Diversity: v.Settings.Diversity,
		IgnorePreferences: v.IgnorePreferences, RelaxMinValues: v.RelaxMinValues, Commitments: v.commitments(), Churning: v.Churn.Packing > 0,
	}
	for _, pool := range v.Pools {
		pool.NodePool = v.Settings.effective(pool.NodePool)
		in.Pools = append(in.Pools, v.asObserved(pool))
	}
	for _, m := range v.members {
		if !m.deleted() {
			in.Nodes, members = append(in.Nodes, v.plannerNode(m)), append(members, m)
		}
	}
	return in, members
}

func (v *view) groups(pods []*corev1.Pod) []planner.Group {
	return lo.Map(pods, func(pod *corev1.Pod, _ int) planner.Group {
		storage := v.Storage[pod.UID]
		return planner.Group{Pod: pod, Count: 1, VolumeTopology: storage.Topology, Volumes: storage.Volumes, Fixed: isStatic(pod) || isDetached(pod)}
	})
}

// staying holds the pods that a node has or is promised, less those that are terminating.
func (m *member) staying() []*corev1.Pod {
	return append(lo.Filter(m.pods, func(pod *corev1.Pod, _ int) bool { return podutils.IsActive(pod) }), m.promised...)
}

// stopping describes the terminating pods. They keep their room until they are gone, but no selector counts them.
func (v *view) stopping(m *member) []planner.Group {
	return lo.FilterMap(m.pods, func(pod *corev1.Pod, _ int) (planner.Group, bool) {
		if pod.DeletionTimestamp == nil || pod.DeletionTimestamp.Sub(v.Now).Abs() < v.patience {
			return planner.Group{}, false
		}
		bare := *pod
		bare.Labels, bare.Spec.Affinity, bare.Spec.TopologySpreadConstraints = nil, nil, nil
		return planner.Group{Pod: &bare, Count: 1, Volumes: v.Storage[pod.UID].Volumes, Fixed: true}, true
	})
}

// plannerNode describes a member as it will be once it has started.
func (v *view) plannerNode(m *member) planner.Node {
	n := planner.Node{Name: m.name(), Pods: append(v.groups(m.staying()), v.stopping(m)...), Taints: m.lastingTaints(), AttachLimits: v.AttachLimits[m.name()]}
	n.Leaving = m.doomed || m.move != nil
	if m.node != nil {
		n.Labels, n.Capacity, n.Allocatable = m.node.Labels, m.node.Status.Capacity, m.node.Status.Allocatable
		n.Closed = (m.node.Spec.Unschedulable && !m.cordonedByUs()) || hasTaint(m.node, karpv1.DisruptedTaintKey)
	}
	if m.doomed {
		n.Closed, n.Capacity = true, corev1.ResourceList{} // so that it counts against no limit
		return n
	}
	if m.initialized() {
		n.Closed = n.Closed || nodeutils.GetCondition(m.node, corev1.NodeReady).Status != corev1.ConditionTrue
		return n
	}
	n.Starting = true
	n.Labels = lo.Assign(m.claim.Labels, n.Labels, map[string]string{karpv1.NodeRegisteredLabelKey: "true", karpv1.NodeInitializedLabelKey: "true"})
	n.Capacity, n.Allocatable = expected(n.Capacity, m.claim.Status.Capacity), expected(n.Allocatable, m.claim.Status.Allocatable)
	// Karpenter's scheduler alone knows which pods a claim with devices is for.
	n.Closed = n.Closed || m.claim.Annotations[karpv1.DRADriversAnnotationKey] != ""
	pool, _ := lo.Find(v.Pools, func(p planner.Pool) bool { return p.NodePool.Name == m.claim.Labels[karpv1.NodePoolLabelKey] })
	if m.unlaunched() {
		n.Unlaunched = true
		asPlanned(&n, m.claim, pool)
	}
	if limit, ok := pool.AttachLimits[n.Labels[corev1.LabelInstanceTypeStable]]; ok && n.AttachLimits == nil {
		n.AttachLimits = map[string]int{planner.EBSDriver: limit}
	}
	return n
}

// expected fills in the resources that a starting node does not report yet, such as GPUs.
func expected(reported, launched corev1.ResourceList) corev1.ResourceList {
	return lo.Assign(launched, lo.OmitBy(reported, func(_ corev1.ResourceName, q resource.Quantity) bool { return q.IsZero() }))
}

// asPlanned completes the description of a claim that has no instance yet. It stays without room if it has no plan.
func asPlanned(n *planner.Node, claim *karpv1.NodeClaim, pool planner.Pool) {
	planned := PlannedOffering(claim)
	it, ok := lo.Find(pool.InstanceTypes, func(it *cloudprovider.InstanceType) bool { return it.Name == planned.InstanceType })
	if !ok {
		return
	}
	n.Capacity, n.Allocatable = it.Capacity, it.Allocatable()
	requirements := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...)
	sources := []scheduling.Requirements{it.Requirements, requirements}
	for _, o := range it.Offerings {
		if OfferingOf(it, o) == planned && requirements.Intersects(o.Requirements) == nil {
			sources = append(sources, o.Requirements)
			break
		}
	}
	for _, source := range sources {
		for key, r := range source {
			if r.Len() == 1 {
				n.Labels[key] = r.Any()
			} else if r.Len() == 0 {
				delete(n.Labels, key)
			}
		}
	}
}

// lastingTaints leaves out our own and, until the node has started, those that go as it does.
func (m *member) lastingTaints() []corev1.Taint {
	if m.claim != nil && !m.registered() {
		return m.claim.Spec.Taints
	}
	return lo.Reject(m.node.Spec.Taints, func(t corev1.Taint, _ int) bool {
		return IsSteeringTaint(t) || (!m.initialized() && m.isStartupTaint(t))
	})
}

// IsSteeringTaint reports whether a taint is one that planning must look past.
// A cordon is read from the node's spec instead, since its taint lags behind.
func IsSteeringTaint(t corev1.Taint) bool {
	return strings.HasPrefix(t.Key, v1alpha1.Group+"/") || t.Key == corev1.TaintNodeUnschedulable
}

func (m *member) isStartupTaint(t corev1.Taint) bool {
	return scheduling.IsKnownEphemeralTaint(&t) || slices.ContainsFunc(m.claim.Spec.StartupTaints, func(s corev1.Taint) bool { return s.MatchTaint(&t) })
}
