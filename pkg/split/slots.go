package split

import (
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// The kinds of owner whose pods are split.
const (
	ReplicaSet  = "ReplicaSet"
	StatefulSet = "StatefulSet"
	Job         = "Job"
)

// Workload is one owner of pods.
type Workload struct {
	Rule Rule
	Kind string
	// Replicas is how many pods the owner wants. Total is the same for the whole
	// Deployment, which is more while a rollout shares them between ReplicaSets.
	Replicas, Total int
	// FirstOrdinal is a StatefulSet's.
	FirstOrdinal int
	// Members are its pods that are neither finished nor terminating.
	Members []Member
	// Tries is what [Workload.Tried] last returned.
	Tries Tries
}

// Member is a pod, or with no Pod one that has been admitted and not yet seen.
type Member struct {
	Pod *corev1.Pod
	// Side is that of its node or, until it has one, the side that it was admitted for.
	Side Side
	// Slot is zero for none.
	Slot int
}

// MemberOf takes the side of the pod's node, if that is known.
func MemberOf(pod *corev1.Pod, node Side) Member {
	m := Member{Pod: pod, Side: lo.CoalesceOrEmpty(node, Side(pod.Labels[v1alpha1.Capacity]))}
	if text := pod.Annotations[v1alpha1.Slot]; text != "" {
		m.Slot, _ = strconv.Atoi(text)
	}
	return m
}

func (w *Workload) side(slot int) Side {
	if w.Rule.SpotReady && max(w.Total, w.Replicas, slot) <= 1 {
		return OnDemand
	}
	return w.Rule.side(slot)
}

// ordinalSlot is fixed, since a StatefulSet shrinks from its highest ordinal.
func (w *Workload) ordinalSlot(pod *corev1.Pod) int {
	ordinal, _ := strconv.Atoi(pod.Name[strings.LastIndex(pod.Name, "-")+1:])
	return max(1, ordinal-w.FirstOrdinal+1)
}

// arrange seats the members in the first n slots, each in its own if it can stay there.
// A member whose side has no slot left gets zero. It also returns the lowest slot that stays free.
func (w *Workload) arrange(n int) (slots []int, free int) {
	slots = make([]int, len(w.Members))
	taken := make([]bool, n+2)
	for i, m := range w.Members {
		if m.Slot >= 1 && m.Slot <= n && !taken[m.Slot] && w.side(m.Slot) == m.Side {
			slots[i], taken[m.Slot] = m.Slot, true
		}
	}
	for _, side := range [...]Side{OnDemand, Spot} {
		next := 1
		for i, m := range w.Members {
			if m.Side != side || slots[i] != 0 {
				continue
			}
			for next <= n && (taken[next] || w.side(next) != side) {
				next++
			}
			if next <= n {
				slots[i], taken[next] = next, true
			}
		}
	}
	return slots, 1 + slices.Index(taken[1:], false)
}

// size is how many slots matter with some more members. It ignores a wish for far more pods than there are.
func (w *Workload) size(more int) int {
	const lookAhead = 10_000
	return lo.Clamp(w.Replicas, len(w.Members)+more, len(w.Members)+lookAhead)
}

// Next returns the place of a new pod.
func (w *Workload) Next(pod *corev1.Pod) Member {
	if w.Kind == StatefulSet {
		slot := w.ordinalSlot(pod)
		return Member{Side: w.side(slot), Slot: slot}
	}
	_, slot := w.arrange(w.size(1))
	return Member{Side: w.side(slot), Slot: slot}
}
