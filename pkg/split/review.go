package split

import (
	"fmt"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

const (
	// A pod pinned to spot waits spotWait for a launch to begin. No pinned pod waits longer than longestWait.
	spotWait, longestWait = 30 * time.Second, 5 * time.Minute
	// ShortFor is how long a workload's new pods go unpinned after some were released.
	ShortFor = 5 * time.Minute
	// A side that was short is tried again after half as long as it has been short, within these bounds.
	soonestRetry, latestRetry = 10 * time.Minute, 20 * time.Minute
	// steadyFor is how long all of a workload's pods must have been Ready before some are evicted.
	steadyFor = 5 * time.Second
)

// Stuck reports whether a pinned pod has waited long enough for its side. Deleting it lets its successor fall back.
func Stuck(pod *corev1.Pod, claims []*karpv1.NodeClaim, now time.Time) bool {
	if !Waits(pod) {
		return false
	}
	waited := now.Sub(pod.CreationTimestamp.Time)
	return waited >= longestWait || (waited >= spotWait && Side(pod.Labels[v1alpha1.Capacity]) == Spot && !lo.SomeBy(claims, func(claim *karpv1.NodeClaim) bool {
		return isSpotComing(claim, now)
	}))
}

// SpotIsShort reports whether the autoscaler has just bought on-demand for want of spot. Pods need not then wait to find that out.
func SpotIsShort(claims []*karpv1.NodeClaim, now time.Time) bool {
	return lo.SomeBy(claims, func(claim *karpv1.NodeClaim) bool {
		return claim.Labels[v1alpha1.Fallback] != "" && now.Sub(claim.CreationTimestamp.Time) < ShortFor
	})
}

// Waits reports whether a pinned pod has been refused by the scheduler. A Job's never counts.
func Waits(pod *corev1.Pod) bool {
	return pod.Annotations[v1alpha1.Placement] == Pinned && podutils.IsActive(pod) && podutils.IsProvisionable(pod) &&
		lo.FromPtr(metav1.GetControllerOfNoCopy(pod)).Kind != Job
}

// isSpotComing reports whether a spot instance is starting, or started too lately for its pods to be bound.
func isSpotComing(claim *karpv1.NodeClaim, now time.Time) bool {
	if claim.DeletionTimestamp != nil || claim.Status.ProviderID == "" || Side(claim.Labels[karpv1.CapacityTypeLabelKey]) != Spot {
		return false
	}
	for _, c := range claim.Status.Conditions {
		if c.Type == karpv1.ConditionTypeInitialized && c.Status == metav1.ConditionTrue {
			return now.Sub(c.LastTransitionTime.Time) < spotWait
		}
	}
	return true
}

// Repair is what [Review] decided about one workload.
type Repair struct {
	// Renumber changes annotations only.
	Renumber []fleet.Edit[*corev1.Pod]
	// Evict holds pods whose successors will be admitted for the other side.
	Evict []*corev1.Pod
	// Misplaced counts the pods that the wrong side has too many. Why says what holds them there, if anything does.
	Misplaced int
	Why       string
}

// Review compares a workload with its rule. It evicts a tenth of the pods at most, and only while all
// are Ready. protected says which pods must not be disrupted.
func Review(w *Workload, s Supply, protected func(*corev1.Pod) bool, now time.Time) (r Repair) {
	if w.Kind == Job || len(w.Members) > w.Replicas || slices.ContainsFunc(w.Members, func(m Member) bool { return m.Pod == nil }) {
		return r
	}
	// Those that come first get the free slots.
	slices.SortFunc(w.Members, func(a, b Member) int { return v1alpha1.Older(a.Pod, b.Pod) })
	slots, _ := w.arrange(w.size(0))
	var surplus []Member
	for i, m := range w.Members {
		if m.Side != "" && slots[i] == 0 {
			surplus = append(surplus, m)
		}
		if w.Kind == ReplicaSet && m.Side != "" && (slots[i] != m.Slot || m.Pod.Annotations[v1alpha1.Slot] == "") {
			after := m.Pod.DeepCopy()
			number(after, slots[i], w.Kind)
			r.Renumber = append(r.Renumber, fleet.Edit[*corev1.Pod]{Before: m.Pod, After: after})
		}
	}
	if r.Misplaced = len(surplus); r.Misplaced == 0 {
		return r
	}
	to := surplus[0].Side.Other()
	// Any pod of that side will do for a ReplicaSet, so a protected one need not hold up the repair.
	movable := lo.Filter(w.Members, func(m Member, _ int) bool {
		return m.Side == to.Other() && (w.Kind == ReplicaSet || w.side(w.ordinalSlot(m.Pod)) == to) && !protected(m.Pod)
	})
	slices.Reverse(movable)
	first, rest := lo.FilterReject(movable, func(m Member, _ int) bool { return slices.Contains(surplus, m) })
	movable = append(first, rest...)
	// These were admitted for the side that is lacking, and did not get there.
	strays := lo.Filter(w.Members, func(m Member, _ int) bool { return m.Side != to && Side(m.Pod.Labels[v1alpha1.Capacity]) == to })
	fallen := lo.Filter(strays, func(m Member, _ int) bool { return m.Pod.Annotations[v1alpha1.Placement] == Fallback })
	switch {
	case !s.Offers(surplus[0].Pod, to):
		r.Why = "no NodePool offers " + string(to) + " nodes for it"
	case max(w.Total, w.Replicas) == 1:
		r.Why = "its only pod is never evicted, and changes sides when it is next replaced"
	case to == Spot && s.PreferSpot && len(strays) > 0:
		r.Why = "spotPlacement is Preferred, and the scheduler chose on-demand nodes"
	case len(strays) > 0 && pinBreaksSpread(strays[0].Pod):
		r.Why = "a pin would break its topology spread, and the scheduler chose " + string(to.Other()) + " nodes"
	case w.rests(r.Misplaced, now):
		r.Why = fmt.Sprintf("%d evictions brought no pod to %s; check that a NodePool offers that in its volumes' zones and for its instance types. The next try is at %s",
			w.Tries.count, to, w.Tries.last.Add(longRest).UTC().Format(time.RFC3339))
	case len(fallen) > 0 && now.Before(retryAt(fallen)):
		r.Why = string(to) + " capacity was short, and is tried again at " + retryAt(fallen).UTC().Format(time.RFC3339)
	case len(movable) == 0:
		r.Why = "its pods or their nodes must not be disrupted"
	case len(w.Members) < max(w.Total, w.Replicas) || !lo.EveryBy(w.Members, func(m Member) bool { return isSteady(m.Pod, now) }):
		r.Why = "it waits until all its pods are Ready"
	default:
		batch := lo.Ternary(len(fallen) > 0 || w.Kind == StatefulSet, 1, max(1, w.Replicas/10))
		r.Evict = lo.Map(lo.Slice(movable, 0, min(batch, r.Misplaced)), func(m Member, _ int) *corev1.Pod { return m.Pod })
	}
	return r
}

// retryAt needs no memory: a try that fails leaves a new pod that has fallen back. They come oldest first.
func retryAt(fallen []Member) time.Time {
	first, last := fallen[0].Pod.CreationTimestamp.Time, fallen[len(fallen)-1].Pod.CreationTimestamp.Time
	return last.Add(lo.Clamp(last.Sub(first)/2, soonestRetry, latestRetry))
}

func isSteady(pod *corev1.Pod, now time.Time) bool {
	return lo.SomeBy(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue && now.Sub(c.LastTransitionTime.Time) >= steadyFor
	})
}
