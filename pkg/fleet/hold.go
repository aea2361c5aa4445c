package fleet

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// How long each step of a hold may last. designs/steering.md explains the steps.
const (
	// startWait is for what the node itself must do: turn Ready, lose its startup taints, report its devices.
	startWait = 3 * time.Minute
	// daemonWait is for DaemonSet pods to be bound, once the node could take pods.
	daemonWait = 5 * time.Second
	// podWait is for the promised pods to be bound. It spans the scheduler's longest back-off.
	podWait = 15 * time.Second
)

// BeginHold returns a registering node cordoned for its claim's pods, or nil if there is nothing to do.
func BeginHold(claim *karpv1.NodeClaim, node *corev1.Node, now time.Time) *corev1.Node {
	m := &member{claim: claim, node: node}
	if !m.hasPromise() || m.held() || m.registered() {
		return nil
	}
	held := new(Changes).edit(node)
	if !held.Spec.Unschedulable {
		held.Spec.Unschedulable, held.Annotations[v1alpha1.HoldCordon] = true, "true"
	}
	setDeadline(held, now.Add(startWait))
	return held
}

// IsHeld reports whether a node carries a hold.
func IsHeld(node *corev1.Node) bool {
	return node.Annotations[v1alpha1.HoldDeadline] != "" || hasTaint(node, v1alpha1.HoldTaint)
}

func (m *member) held() bool { return m.node != nil && IsHeld(m.node) }

func (m *member) cordonedByUs() bool { return m.node.Annotations[v1alpha1.HoldCordon] != "" }

// deadline is in the past if it cannot be read.
func (m *member) deadline() time.Time {
	deadline, _ := time.Parse(time.RFC3339, m.node.Annotations[v1alpha1.HoldDeadline])
	return deadline
}

func setDeadline(node *corev1.Node, deadline time.Time) {
	node.Annotations[v1alpha1.HoldDeadline] = deadline.UTC().Format(time.RFC3339)
}

// Steer takes each hold one step further and lets promised pods onto their nodes.
// Of Cluster.Bound it needs only the pods on held nodes, and no Pools. refused
// names the claims for which a pod could not be given its toleration.
func Steer(c *Cluster, refused map[string]bool) Changes {
	v := newView(c)
	var changes Changes
	booting := map[string]bool{}
	for _, m := range v.members {
		if !m.initialized() || (m.held() && !hasTaint(m.node, v1alpha1.HoldTaint)) {
			for _, pod := range m.promised {
				booting[planner.ClassOf(pod)] = true
			}
		}
	}
	for _, m := range v.members {
		switch {
		case m.claim != nil && refused[m.claim.Name] && m.registered(), !m.hasPromise() && m.held(), m.hasPromise() && m.registered() && !m.held():
			changes.release(m)
		case m.hasPromise() && m.registered():
			v.advance(m, booting, &changes)
		}
		if m.hasPromise() && !refused[m.claim.Name] {
			changes.tolerate(m, m.waiting())
		}
	}
	return changes
}

// waiting holds the promised pods that the scheduler is trying to place.
func (m *member) waiting() []*corev1.Pod {
	return lo.Reject(m.promised, func(pod *corev1.Pod, _ int) bool { return podutils.IsScheduled(pod) })
}

func (c *Changes) tolerate(m *member, pods []*corev1.Pod) {
	for _, pod := range pods {
		if (scheduling.Taints{holdTaint(m.claim.Name)}).ToleratesPod(pod) != nil {
			c.Tolerate = append(c.Tolerate, Toleration{pod, m.claim.Name})
		}
	}
}

func holdTaint(claim string) corev1.Taint {
	return corev1.Taint{Key: v1alpha1.HoldTaint, Value: claim, Effect: corev1.TaintEffectNoSchedule}
}

// For returns the toleration to add to the pod.
func (t Toleration) For() corev1.Toleration {
	return corev1.Toleration{Key: v1alpha1.HoldTaint, Operator: corev1.TolerationOpEqual, Value: t.Claim, Effect: corev1.TaintEffectNoSchedule}
}

func (v *view) advance(m *member, booting map[string]bool, changes *Changes) {
	waiting, expired := m.waiting(), !v.Now.Before(m.deadline())
	shorten := func(wait time.Duration) {
		if m.deadline().After(v.Now.Add(wait)) {
			setDeadline(changes.edit(m.node), v.Now.Add(wait))
		}
	}
	usable := slices.ContainsFunc(waiting, m.admits)
	switch tainted := hasTaint(m.node, v1alpha1.HoldTaint); {
	case len(waiting) == 0, expired && (tainted || !usable):
		changes.release(m)
	case tainted:
		changes.tolerate(m, v.outranking(m))
		// A pod that spreads may have to wait for its siblings' nodes in other zones.
		if m.initialized() && !slices.ContainsFunc(waiting, func(pod *corev1.Pod) bool {
			return len(pod.Spec.TopologySpreadConstraints) > 0 && booting[planner.ClassOf(pod)]
		}) {
			shorten(podWait)
		}
	case usable && (expired || v.daemonsBound(m)):
		node := changes.edit(m.node)
		uncordon(node)
		node.Spec.Taints = append(node.Spec.Taints, holdTaint(m.claim.Name))
		setDeadline(node, v.Now.Add(startWait))
	case usable:
		shorten(daemonWait)
	}
}

// admits reports whether only our hold keeps a pod off the node, going by its taints.
func (m *member) admits(pod *corev1.Pod) bool {
	return scheduling.Taints(lo.Reject(m.node.Spec.Taints, func(t corev1.Taint, _ int) bool {
		return IsSteeringTaint(t) || t.Effect == corev1.TaintEffectPreferNoSchedule
	})).ToleratesPod(pod) == nil
}

func (m *member) selectedBy(pod *corev1.Pod) bool {
	ok, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(m.node)
	return ok
}

func (v *view) daemonsBound(m *member) bool {
	wanted := lo.CountBy(v.Daemons, func(d *corev1.Pod) bool { return m.admits(d) && m.selectedBy(d) })
	return lo.CountBy(m.pods, podutils.IsOwnedByDaemonSet) >= wanted
}

// outranking returns the pods that could run on a held node, outrank one that
// it is held for, and have no open node of their own. They must not wait.
func (v *view) outranking(m *member) []*corev1.Pod {
	priority := func(pod *corev1.Pod) int32 { return lo.FromPtr(pod.Spec.Priority) }
	lowest := priority(lo.MinBy(m.promised, func(a, b *corev1.Pod) bool { return priority(a) < priority(b) }))
	var pods []*corev1.Pod
	consider := func(candidates []*corev1.Pod) {
		for _, pod := range candidates {
			if priority(pod) > lowest && !podutils.IsScheduled(pod) && !provisioning.IsVirtualPod(pod) && m.admits(pod) && m.selectedBy(pod) &&
				resources.Fits(resources.RequestsForPods(pod), m.node.Status.Allocatable) {
				pods = append(pods, pod)
			}
		}
	}
	consider(v.unpromised)
	for _, other := range v.members {
		if other != m && !other.initialized() {
			consider(other.promised)
		}
	}
	return pods
}

func (c *Changes) release(m *member) {
	if m.claim != nil {
		c.annotate(m.claim, v1alpha1.PromisedPods, "")
	}
	if m.held() {
		node := c.edit(m.node)
		uncordon(node)
		removeTaint(node, v1alpha1.HoldTaint)
		delete(node.Annotations, v1alpha1.HoldDeadline)
		delete(node.Annotations, v1alpha1.PromisedPods) // Karpenter copies a claim's annotations to its node
	}
}

// uncordon lifts the cordon only if it is ours.
func uncordon(node *corev1.Node) {
	if node.Annotations[v1alpha1.HoldCordon] != "" {
		node.Spec.Unschedulable = false
		removeTaint(node, corev1.TaintNodeUnschedulable)
		delete(node.Annotations, v1alpha1.HoldCordon)
	}
}
