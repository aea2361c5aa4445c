package fleet

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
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
	// daemonWait is for DaemonSet pods to be created, once the node could take pods.
	daemonWait = 10 * time.Second
	// podWait is for the next promised pod to be bound. It spans the scheduler's longest back-off.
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
	progress := v.progress()
	v.admitted = map[*corev1.Pod]bool{}
	for _, m := range v.members {
		switch {
		case m.claim != nil && refused[m.claim.Name] && m.registered(), !m.hasPromise() && m.held(), m.hasPromise() && m.registered() && !m.held():
			changes.release(m)
		case m.hasPromise() && m.registered():
			v.advance(m, progress, &changes)
		}
		if m.hasPromise() && !refused[m.claim.Name] {
			changes.tolerate(m, m.waiting())
		}
	}
	v.interleave(changes.Tolerate)
	return changes
}

// interleave orders tolerations so that each owner's pods take turns among the
// zones. The scheduler retries pods in the order of their last change, and a
// zone spread would reject all but the first of a run of pods for one zone.
func (v *view) interleave(tolerations []Toleration) {
	type lane struct {
		owner types.UID
		zone  string
	}
	length, turn := map[lane]int{}, map[Toleration]int{}
	for _, t := range tolerations {
		if len(t.Pod.Spec.TopologySpreadConstraints) == 0 {
			continue
		}
		l := lane{lo.FromPtr(metav1.GetControllerOfNoCopy(t.Pod)).UID, PlannedOffering(v.byClaim[t.Claim].claim).Zone}
		length[l]++
		turn[t] = length[l]
	}
	slices.SortStableFunc(tolerations, func(a, b Toleration) int { return cmp.Compare(turn[a], turn[b]) })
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

func (v *view) advance(m *member, progress progress, changes *Changes) {
	waiting, expired := m.waiting(), !v.Now.Before(m.deadline())
	daemons := v.daemonsWaitingFor(m)
	switch usable := slices.ContainsFunc(waiting, m.couldRun) || len(v.outranking(m)) > 0; {
	case len(waiting)+len(daemons) == 0:
		changes.release(m)
	case hasTaint(m.node, v1alpha1.HoldTaint):
		// A DaemonSet that came too late for the cordon may be the device plugin that the pods wait for.
		if expired || v.stalled(m, progress) || (!usable && !v.daemonsCreated(m, daemons)) {
			changes.release(m)
		} else {
			changes.tolerate(m, append(daemons, v.admitOutranking(m)...))
		}
	case (usable || len(waiting) == 0) && (expired || v.daemonsCreated(m, daemons)):
		node := changes.edit(m.node)
		uncordon(node)
		node.Spec.Taints = append(node.Spec.Taints, holdTaint(m.claim.Name))
		setDeadline(node, v.Now.Add(startWait))
		changes.tolerate(m, daemons)
	case expired:
		changes.release(m)
	case usable && m.deadline().After(v.Now.Add(daemonWait)):
		setDeadline(changes.edit(m.node), v.Now.Add(daemonWait))
	}
}

// progress is how the held nodes are getting on as a whole.
type progress struct {
	// booting holds the classes that are promised to a node that takes no pods yet.
	booting map[string]bool
	// lastBound is when the scheduler last bound a pod to a held node.
	lastBound time.Time
}

func (v *view) progress() progress {
	p := progress{booting: map[string]bool{}}
	for _, m := range v.members {
		if !m.initialized() || (m.held() && !hasTaint(m.node, v1alpha1.HoldTaint)) {
			for _, pod := range m.promised {
				if len(pod.Spec.TopologySpreadConstraints) > 0 {
					p.booting[planner.ClassOf(pod)] = true
				}
			}
		}
		for _, pod := range lo.Ternary(m.held(), m.pods, nil) {
			p.lastBound = lo.Latest(p.lastBound, boundAt(pod))
		}
	}
	return p
}

func boundAt(pod *corev1.Pod) time.Time {
	scheduled, _ := lo.Find(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled })
	return scheduled.LastTransitionTime.Time
}

// stalled reports whether a held node's pods will not come. They may yet if
// the scheduler is still working through its queue, if the node lacks its
// devices, or if a spread makes them wait for nodes in other zones.
func (v *view) stalled(m *member, p progress) bool {
	since := lo.Latest(p.lastBound, m.deadline().Add(-startWait), m.condition(karpv1.ConditionTypeInitialized).LastTransitionTime.Time)
	return m.initialized() && v.Now.Sub(since) > podWait &&
		!slices.ContainsFunc(m.waiting(), func(pod *corev1.Pod) bool { return p.booting[planner.ClassOf(pod)] })
}

// admits reports whether only our hold keeps a pod off the node, going by its taints.
func (m *member) admits(pod *corev1.Pod) bool {
	return scheduling.Taints(lo.Reject(m.node.Spec.Taints, func(t corev1.Taint, _ int) bool {
		return IsSteeringTaint(t) || t.Effect == corev1.TaintEffectPreferNoSchedule
	})).ToleratesPod(pod) == nil
}

// couldRun reports whether the node admits a pod and has begun to report the devices that it asks for.
func (m *member) couldRun(pod *corev1.Pod) bool {
	return m.admits(pod) && (m.initialized() || lo.EveryBy(lo.Entries(resources.RequestsForPods(pod)), func(request lo.Entry[corev1.ResourceName, resource.Quantity]) bool {
		return request.Value.IsZero() || !m.node.Status.Allocatable.Name(request.Key, "").IsZero()
	}))
}

func (m *member) selectedBy(pod *corev1.Pod) bool {
	ok, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(m.node)
	return ok
}

// daemonsWaitingFor returns the DaemonSet pods that were created for a node and are not yet bound.
func (v *view) daemonsWaitingFor(m *member) []*corev1.Pod {
	return slices.Clip(v.pendingDaemons[m.node.Name])
}

// daemonsCreated reports whether every DaemonSet has a pod for the node. It makes none for a node with the hold's taint.
func (v *view) daemonsCreated(m *member, waiting []*corev1.Pod) bool {
	wanted := lo.CountBy(v.Daemons, func(d *corev1.Pod) bool { return m.admits(d) && m.selectedBy(d) })
	return lo.CountBy(m.pods, podutils.IsOwnedByDaemonSet)+len(waiting) >= wanted
}

// outranking returns the pods that could run on a held node, outrank one that
// it is held for, and have no open node of their own. They must not wait.
func (v *view) outranking(m *member) []*corev1.Pod {
	priority := func(pod *corev1.Pod) int32 { return lo.FromPtr(pod.Spec.Priority) }
	if len(m.promised) == 0 {
		return nil
	}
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

// admitOutranking picks the outranking pods to let onto a held node: those that have no
// other held node to go to, as far as this one could take them. Each costs a patch.
func (v *view) admitOutranking(m *member) (pods []*corev1.Pod) {
	var requests corev1.ResourceList
	for _, pod := range v.outranking(m) {
		elsewhere := v.admitted[pod] || slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			other := v.byClaim[t.Value]
			return t.Key == v1alpha1.HoldTaint && other != nil && other != m && hasTaint(other.node, v1alpha1.HoldTaint)
		})
		if elsewhere {
			continue
		}
		if more := resources.Merge(requests, resources.RequestsForPods(pod)); resources.Fits(more, m.node.Status.Allocatable) {
			requests, pods, v.admitted[pod] = more, append(pods, pod), true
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
