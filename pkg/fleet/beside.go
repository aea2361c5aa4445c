package fleet

import (
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
)

// Beside another Karpenter the pod evictor is the same move engine, but NodeClaims are not ours to write, and Karpenter
// lifts its own taint from nodes that it did not choose. So the engine is shown a copy of the cluster in which each
// node's marks are where it expects them, and its changes are translated back. Deleting an emptied node is left to Karpenter.

// removalWait is how long after its consolidateAfter an emptied node is kept free for Karpenter to remove.
const removalWait = 15 * time.Minute

// marks are the annotations that the engine keeps on a NodeClaim.
var marks = []string{v1alpha1.Move, v1alpha1.MoveRetry, v1alpha1.Strays}

// Eviction is what [EvictBeside] decided. Nodes are written first.
type Eviction struct {
	Nodes  []Edit[*corev1.Node]
	Evict  []*corev1.Pod
	Events []events.Event
	// Stays is by NodeClaim, for the nodes under the thresholds. It is nil if there was no search.
	Stays map[string]Stay
}

// Marked reports whether the pod evictor has a node in hand.
func Marked(node *corev1.Node) bool {
	return hasTaint(node, v1alpha1.DrainingTaint) || hasTaint(node, v1alpha1.AvoidTaint) || node.Annotations[v1alpha1.Move] != ""
}

// Unmarked returns a copy of a node without anything that [EvictBeside] writes.
func Unmarked(node *corev1.Node) *corev1.Node {
	node = node.DeepCopy()
	removeTaint(node, v1alpha1.DrainingTaint)
	removeTaint(node, v1alpha1.AvoidTaint)
	for _, key := range append(marks, v1alpha1.Emptied) {
		delete(node.Annotations, key)
	}
	return node
}

// EvictBeside takes the pod evictor's moves one step further or, if there are none and it is asked to, looks for more.
func EvictBeside(c *Cluster, look bool) (Eviction, error) {
	actual := newView(besideSettings(*c))
	var e Eviction
	var changes Changes
	if actual.giveBack(&changes); len(changes.Nodes) > 0 {
		return Eviction{Nodes: changes.Nodes, Events: changes.Events}, nil
	}
	shown := actual.asOurs()
	var err error
	if InMove(shown) {
		var t Tending
		t, err = Tend(shown)
		changes = t.Changes
	} else if look {
		s := &search{view: newView(shown), started: map[string]int{}}
		s.Stays = map[string]Stay{}
		if err = s.seatPending(); err == nil {
			err = s.evictSparse()
		}
		changes, e.Stays = s.Changes, s.Stays
	}
	e.Nodes, e.Evict = actual.translate(changes), changes.Evict
	// The engine's own words speak of prices, and of deleting the node.
	e.Events = lo.Reject(changes.Events, func(event events.Event, _ int) bool {
		return slices.Contains([]string{"MoveStarted", "MoveProposed", "MoveFinished"}, event.Reason)
	})
	return e, err
}

// besideSettings drops what the other Karpenter would not obey, and what needs a pod to be patched.
func besideSettings(c Cluster) *Cluster {
	c.Settings.Policy, c.Settings.Surge, c.Deployments, c.Pools = "", false, nil, nil
	return &c
}

// giveBack reopens the emptied nodes that Karpenter is not going to remove.
func (v *view) giveBack(changes *Changes) {
	for _, m := range v.members {
		if m.claim == nil || m.node == nil || m.node.Annotations[v1alpha1.Emptied] == "" || m.deleted() || m.draining() {
			continue
		}
		np := v.nodePools[m.pool()]
		since, _ := time.Parse(time.RFC3339, m.node.Annotations[v1alpha1.Emptied])
		why := ""
		switch {
		case v.Settings.Evictor == nil || v.Settings.Disabled || v.Settings.DryRun || np == nil || np.Spec.Disruption.ConsolidateAfter.Duration == nil:
			why = "the pod evictor or its NodePool's consolidation has been switched off"
		case len(m.movable) > 0:
			why = "a new pod has started on it"
		case v.Now.Sub(since) > *np.Spec.Disruption.ConsolidateAfter.Duration+removalWait:
			why = "it was emptied, but Karpenter did not remove it"
		default:
			continue
		}
		node := changes.edit(m.node)
		removeTaint(node, v1alpha1.DrainingTaint)
		delete(node.Annotations, v1alpha1.Emptied)
		node.Annotations[v1alpha1.MoveRetry] = v.nextRetry(&member{claim: claimAsOurs(m)}, false)
		changes.warn(m, "MoveAbandoned", "The node stays: "+why)
	}
}

func claimAsOurs(m *member) *karpv1.NodeClaim {
	claim := new(*m.claim)
	claim.Annotations = lo.Assign(lo.PickByKeys(claim.Annotations, []string{karpv1.DoNotDisruptAnnotationKey}), lo.PickByKeys(lo.FromPtr(m.node).Annotations, marks))
	return claim
}

// asOurs shows as deleted each node that Karpenter or EC2 is taking, or that waits to be removed. Those count against the budgets.
func (v *view) asOurs() *Cluster {
	c := *v.Cluster
	c.Claims, c.Nodes = nil, nil
	for _, m := range v.members {
		node := m.node
		if m.claim != nil {
			claim := claimAsOurs(m)
			if m.draining() || m.doomed || lo.FromPtr(node).Annotations[v1alpha1.Emptied] != "" || m.condition(karpv1.ConditionTypeDisruptionReason).Status == metav1.ConditionTrue {
				claim.DeletionTimestamp = new(metav1.NewTime(v.Now))
			}
			c.Claims = append(c.Claims, claim)
		}
		if node != nil && (hasTaint(node, v1alpha1.DrainingTaint) || node.Annotations[notice.Annotation] != "") {
			node = node.DeepCopy()
			if delete(node.Annotations, notice.Annotation); hasTaint(node, v1alpha1.DrainingTaint) {
				removeTaint(node, v1alpha1.DrainingTaint)
				node.Spec.Taints = append(node.Spec.Taints, karpv1.DisruptedNoScheduleTaint)
			}
		}
		if node != nil {
			c.Nodes = append(c.Nodes, node)
		}
	}
	return &c
}

// translate turns the engine's changes to NodeClaims and nodes into changes to the actual nodes.
func (v *view) translate(from Changes) []Edit[*corev1.Node] {
	var to Changes
	for _, e := range from.Claims {
		if node := v.byClaim[e.Before.Name].node; node != nil {
			after := to.edit(node)
			after.Annotations = lo.Assign(lo.OmitByKeys(after.Annotations, marks), lo.PickByKeys(e.After.Annotations, marks))
		}
	}
	for _, e := range from.Nodes {
		after := to.edit(v.byNode[e.Before.Name].node)
		set := func(taint corev1.Taint, on bool) {
			if on != hasTaint(after, taint.Key) {
				removeTaint(after, taint.Key)
				after.Spec.Taints = append(after.Spec.Taints, lo.Ternary(on, []corev1.Taint{taint}, nil)...)
			}
		}
		set(corev1.Taint{Key: v1alpha1.DrainingTaint, Effect: corev1.TaintEffectNoSchedule}, hasTaint(e.After, karpv1.DisruptedTaintKey))
		set(corev1.Taint{Key: v1alpha1.AvoidTaint, Effect: corev1.TaintEffectPreferNoSchedule}, hasTaint(e.After, v1alpha1.AvoidTaint))
	}
	for _, claim := range from.Delete {
		after := to.edit(v.byClaim[claim.Name].node)
		delete(after.Annotations, v1alpha1.Move)
		after.Annotations[v1alpha1.Emptied] = v.Now.UTC().Format(time.RFC3339)
	}
	return lo.Reject(to.Nodes, func(e Edit[*corev1.Node], _ int) bool { return equality.Semantic.DeepEqual(e.Before, e.After) })
}
