package fleet

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

const (
	// stallLimit is how long a move may wait for its replacements, or for its next pod to leave.
	stallLimit = 10 * time.Minute
	// handOverWait is the same for a drifted node that has a terminationGracePeriod.
	handOverWait = 2 * time.Minute
)

// Outcome is how a move ended for one of its sources.
type Outcome string

// The outcomes.
const (
	// Emptied means that the node was emptied as planned.
	Emptied Outcome = "done"
	// Strayed means that it was emptied, but a pod was left pending and may have needed another node.
	Strayed Outcome = "strayed"
	// Abandoned means that the node stays.
	Abandoned Outcome = "abandoned"
)

// Tending is what [Tend] decided.
type Tending struct {
	Changes
	// Ended holds the sources that leave their moves with these changes.
	Ended []Ended
}

// Ended is one source's part in a move.
type Ended struct {
	Claim   *karpv1.NodeClaim
	Move    string
	Reason  Reason
	Outcome Outcome
	// Last is set if the move has no other source left.
	Last bool
}

// tender is one step of the moves under way.
type tender struct {
	*view
	Tending
	// avoided holds the nodes that should have the avoid taint, unless keepAvoiding leaves all as they are.
	avoided      map[*member]bool
	keepAvoiding bool
	// taken holds the pods that leave in this step, outside any wave.
	taken map[*corev1.Pod]bool
}

// InMove reports whether [Tend] has anything to do, going by the nodes and NodeClaims alone.
func InMove(c *Cluster) bool {
	deleted := lo.FilterSliceToMap(c.Claims, func(claim *karpv1.NodeClaim) (string, bool, bool) {
		return claim.Status.ProviderID, claim.DeletionTimestamp != nil, true
	})
	return slices.ContainsFunc(c.Claims, func(claim *karpv1.NodeClaim) bool {
		return claim.DeletionTimestamp == nil && claim.Annotations[v1alpha1.Move]+claim.Annotations[v1alpha1.Replaces] != ""
	}) || slices.ContainsFunc(c.Nodes, func(node *corev1.Node) bool {
		gone, ours := deleted[node.Spec.ProviderID]
		return ours && !gone && (hasTaint(node, v1alpha1.AvoidTaint) || hasTaint(node, karpv1.DisruptedTaintKey))
	})
}

// littered reports whether moves that are over may have left marks to remove.
func littered(c *Cluster) bool {
	return slices.ContainsFunc(c.Claims, func(claim *karpv1.NodeClaim) bool { return claim.Annotations[v1alpha1.Unused] != "" }) ||
		slices.ContainsFunc(c.Nodes, func(node *corev1.Node) bool {
			return node.Annotations[v1alpha1.Replaces] != "" || hasTaint(node, v1alpha1.DrainingTaint)
		}) || slices.ContainsFunc(c.Bound, isDetached)
}

// Tend takes every move one step further, or undoes it. It reads all from the
// cluster, so a new leader carries on where the last one stopped. It needs no Pools.
func Tend(c *Cluster) (Tending, error) {
	if !InMove(c) && !littered(c) {
		return Tending{}, nil
	}
	t := &tender{view: newView(c), avoided: map[*member]bool{}, taken: map[*corev1.Pod]bool{}}
	for _, m := range t.members {
		if m.deleted() {
			t.spendRiders(m)
		}
	}
	t.noteStrays()
	evacuating := t.moveOf(evacuation)
	hurried, landed := t.landed(evacuating), true
	for _, mv := range lo.Without(t.moves, evacuating) {
		landed = t.landed(mv) && landed
	}
	for _, mv := range lo.Without(t.moves, evacuating) {
		t.review(mv, landed)
	}
	t.reviewEvacuation(evacuating)
	t.tendDetached()
	t.giveTurns()
	var err error
	urgent := t.urgent()
	if t.keepAvoiding = !hurried || !landed && !urgent; !t.keepAvoiding {
		err = t.nextWave(urgent)
	}
	for _, mv := range t.moves {
		t.write(mv)
	}
	t.tidy()
	return t.Tending, err
}

// review ends a move for each source that is empty or must not go on.
func (t *tender) review(mv *move, landed bool) {
	if len(mv.sources) == 0 {
		return
	}
	r := mv.sources[0].record
	failure := ""
	switch {
	case mv.incomplete():
		failure = "a replacement could not be launched, or was removed"
	case t.Now.Sub(lo.Latest(r.Started, r.Progress)) < stallLimit:
	case !mv.ready():
		failure = fmt.Sprintf("a replacement was not ready after %s", stallLimit)
	default:
		failure = fmt.Sprintf("no pod could be evicted for %s", stallLimit)
	}
	for _, m := range slices.Clone(mv.sources) {
		begun := m.record.Wave != nil
		protection, protected := t.protected(m, r.Reason)
		closure, closed := t.closed(r.Reason)
		_, ridersBlocked := t.blockedRiders(m)
		turn := m.draining() && landed && mv.ready() && !mv.incomplete()
		switch {
		case protected:
			t.abandon(m, protection.Message, false)
		case r.Reason == PodEviction && t.Settings.Evictor == nil:
			t.abandon(m, "the pod evictor has been switched off", false)
		case t.Settings.Disabled || t.Settings.DryRun:
			t.abandon(m, "the ClusterOrchestratorConfig is disabled or set to dry run", false)
		case closed && !begun:
			t.abandon(m, closure.Message, false)
		case !begun && t.budget(m.pool(), r.Reason).allowed == 0:
			t.abandon(m, "the NodePool's disruption budget has closed", false)
		case r.Reason == Empty && len(m.movable) > 0, slices.ContainsFunc(m.movable, func(pod *corev1.Pod) bool {
			return !r.Evicting.IsZero() && !pod.CreationTimestamp.Time.Before(r.Evicting.Truncate(time.Second)) && !m.routed(pod)
		}):
			t.abandon(m, "a new pod has started on it", false)
		case turn && !ridersBlocked && !slices.ContainsFunc(m.pods, AwaitsEviction):
			t.finish(m)
		case turn && m.overrides(r.Reason) && t.Now.Sub(lo.Latest(r.Started, r.Progress, mv.readyAt())) > handOverWait:
			t.end(m, Strayed)
			t.HandOver = append(t.HandOver, m.claim)
			t.say(m, "MoveFinished", "The remaining pods cannot be evicted now, so the node is left to drain within its terminationGracePeriod")
		case failure != "":
			t.abandon(m, failure, true)
		}
	}
}

func (m *member) routed(pod *corev1.Pod) bool {
	return lo.SomeBy(lo.Values(m.record.Routes), func(keys []string) bool { return slices.Contains(keys, podKey(pod)) })
}

// incomplete reports whether a replacement is gone.
func (mv *move) incomplete() bool {
	return len(mv.sources) > 0 && len(mv.replacements) < mv.sources[0].record.Replacements
}

func (mv *move) ready() bool {
	return lo.EveryBy(lo.Values(mv.replacements), func(m *member) bool { return m.ready() && !m.held() })
}

func (mv *move) readyAt() time.Time {
	return lo.Latest(lo.MapToSlice(mv.replacements, func(_ int, m *member) time.Time {
		return m.condition(karpv1.ConditionTypeInitialized).LastTransitionTime.Time
	})...)
}

// AwaitsEviction reports whether a pod must be evicted before its node is deleted.
// Pods that tolerate the taint could come straight back, so they stop with the node.
func AwaitsEviction(pod *corev1.Pod) bool {
	return podutils.IsActive(pod) && (isDetached(pod) || (needsPlace(pod) && !rides(pod)))
}

func (t *tender) end(m *member, outcome Outcome) {
	m.move.sources = lo.Without(m.move.sources, m)
	t.Ended = append(t.Ended, Ended{m.claim, m.record.ID, m.record.Reason, outcome, len(m.move.sources) == 0})
}

// finish deletes an emptied node's claim. Karpenter waits for pods that are still stopping, and for volumes.
func (t *tender) finish(m *member) {
	t.end(m, lo.Ternary(m.record.Strayed, Strayed, Emptied))
	t.spendRiders(m)
	t.Delete = append(t.Delete, m.claim)
	t.say(m, "MoveFinished", "The node is empty and is being deleted")
}

// abandon gives a node back. A failure delays its next move.
func (t *tender) abandon(m *member, why string, failure bool) {
	// The pod evictor has no price that would stop it, so every attempt that cost an eviction counts.
	if failure || (m.record.Reason == PodEviction && m.record.Wave != nil) {
		t.annotate(m.claim, v1alpha1.MoveRetry, t.nextRetry(m, m.move.incomplete() && m.record.Evicting.IsZero()))
	}
	t.end(m, Abandoned)
	m.record, m.targets = nil, nil
	t.warn(m, "MoveAbandoned", "The node stays: "+why)
}

// giveTurns starts draining more sources as the budgets allow.
func (t *tender) giveTurns() {
	given := map[string]int{}
	for _, mv := range t.moves {
		for _, m := range mv.sources {
			if m.draining() {
				continue
			}
			if b := t.budget(m.pool(), m.record.Reason); b.taken+given[m.pool()] < b.allowed {
				given[m.pool()]++
				t.beginDraining(m)
			} else {
				t.avoided[m] = true
			}
		}
	}
}

// write saves a move's records or, if it has no source left, lets go of its replacements and deletes the unused.
func (t *tender) write(mv *move) {
	for _, m := range mv.sources {
		t.annotate(m.claim, v1alpha1.Move, m.record.String())
	}
	if mv.id == evacuation {
		t.releaseSpares(mv)
		return
	}
	// The sources that end now are deleted last, so the replacements wait for the next step.
	if len(mv.sources) > 0 || slices.ContainsFunc(t.Ended, func(e Ended) bool { return e.Move == mv.id }) {
		return
	}
	for _, n := range slices.Sorted(maps.Keys(mv.replacements)) {
		if m := mv.replacements[n]; !m.initialized() && !m.hasPromise() && !m.awaited && len(m.movable) == 0 && !m.pinned() {
			t.Delete = append(t.Delete, m.claim)
		} else {
			t.annotate(m.claim, v1alpha1.Replaces, "")
			if len(m.movable) == 0 && m.claim.Status.LastPodEventTime.IsZero() {
				t.annotate(m.claim, v1alpha1.Unused, "true") // the next search removes it, within the budget for empty nodes
			}
		}
	}
}

// tidy makes our nodes' marks agree with the moves that remain.
func (t *tender) tidy() {
	for _, m := range t.members {
		if m.claim == nil || m.node == nil || m.deleted() {
			continue
		}
		// Karpenter's own controller moves the nodes of static NodePools.
		if np := t.nodePools[m.pool()]; m.record == nil && (np == nil || np.Spec.Replicas == nil) {
			t.annotate(m.claim, v1alpha1.Move, "")
			if m.draining() {
				removeTaint(t.edit(m.node), karpv1.DisruptedTaintKey)
			}
		}
		if hasTaint(m.node, v1alpha1.DrainingTaint) { // left by coexist mode
			*t.edit(m.node) = *Unmarked(t.edit(m.node))
		}
		if len(m.movable) > 0 {
			t.annotate(m.claim, v1alpha1.Unused, "")
		}
		// Karpenter copies a claim's annotations to its node.
		if m.node.Annotations[v1alpha1.Replaces] != "" && m.claim.Annotations[v1alpha1.Replaces] == "" {
			delete(t.edit(m.node).Annotations, v1alpha1.Replaces)
		}
		switch has := hasTaint(m.node, v1alpha1.AvoidTaint); {
		case t.avoided[m] && !has:
			node := t.edit(m.node)
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: v1alpha1.AvoidTaint, Effect: corev1.TaintEffectPreferNoSchedule})
		case !t.avoided[m] && has && !t.keepAvoiding:
			removeTaint(t.edit(m.node), v1alpha1.AvoidTaint)
		}
	}
}
