package fleet

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// record is a move as it is written on each of its sources. It is all that a new leader needs to finish or undo it.
type record struct {
	ID      string    `json:"id"`
	Reason  Reason    `json:"reason"`
	Started time.Time `json:"started"`
	// Turn is this source's place in the order of draining.
	Turn         int `json:"turn"`
	Replacements int `json:"replacements,omitempty"`
	// Routes lists this source's pods by target: a node's name, or "#n" for the nth replacement.
	Routes map[string][]string `json:"routes,omitempty"`
	// Evicting is when the move's first wave left, and Progress about when a pod last did.
	Evicting time.Time `json:"evicting,omitzero"`
	Progress time.Time `json:"progress,omitzero"`
	// Wave is the last that took pods from this source.
	Wave *wave `json:"wave,omitempty"`
	// Refused holds the pods whose eviction was refused, and when to ask again.
	Refused map[string]time.Time `json:"refused,omitempty"`
	// Strayed is set once an evicted pod's successor was left without a node.
	Strayed bool `json:"strayed,omitempty"`
}

// wave tells when the evicted pods' successors have all been bound.
type wave struct {
	Pods []string `json:"pods,omitempty"`
	// Bound is how many bound pods each owner had before.
	Bound map[types.UID]int `json:"bound,omitempty"`
	// Until is when to stop waiting.
	Until time.Time `json:"until,omitzero"`
}

// move is the sources and replacements that share an ID.
type move struct {
	id      string
	sources []*member // by turn; those that are already deleted are left out
	// replacements is by number. One that is gone is absent.
	replacements map[int]*member
}

func (r *record) String() string { return string(lo.Must(json.Marshal(r))) }

// podKey is short, to keep a full node's record small, and unique among the pods of one node.
func podKey(pod *corev1.Pod) string { return string(pod.UID[max(0, len(pod.UID)-12):]) }

func replacementName(n int) string { return "#" + strconv.Itoa(n) }

// readMoves finds the moves under way. A record that cannot be read counts as none, so its node is given back.
func (v *view) readMoves() {
	byID := map[string]*move{}
	of := func(id string) *move {
		if byID[id] == nil {
			byID[id] = &move{id: id, replacements: map[int]*member{}}
			v.moves = append(v.moves, byID[id])
		}
		return byID[id]
	}
	for _, m := range v.members {
		if m.claim == nil || m.deleted() {
			continue
		}
		if text := m.claim.Annotations[v1alpha1.Move]; text != "" && m.node != nil {
			if r := new(record); json.Unmarshal([]byte(text), r) == nil {
				m.record, m.move = r, of(r.ID)
				m.move.sources = append(m.move.sources, m)
			}
		}
		if id, number, ok := strings.Cut(m.claim.Annotations[v1alpha1.Replaces], "/"); ok {
			n, _ := strconv.Atoi(number)
			of(id).replacements[n], m.receiving = m, true
		}
	}
	for _, mv := range v.moves {
		slices.SortFunc(mv.sources, func(a, b *member) int { return a.record.Turn - b.record.Turn })
		for _, source := range mv.sources {
			source.targets = v.targets(source)
			for _, target := range source.targets {
				target.receiving = true
			}
		}
	}
}

// targets returns where each pod that is still on a source is to go.
func (v *view) targets(source *member) map[*corev1.Pod]*member {
	byKey, targets := lo.KeyBy(source.movable(), podKey), map[*corev1.Pod]*member{}
	for name, keys := range source.record.Routes {
		target := v.byNode[name]
		if number, ok := strings.CutPrefix(name, "#"); ok {
			n, _ := strconv.Atoi(number)
			target = source.move.replacements[n]
		}
		for _, key := range keys {
			if pod := byKey[key]; pod != nil && target != nil && !target.deleted() {
				targets[pod] = target
			}
		}
	}
	return targets
}

// nameOf is a target's name in a record.
func (mv *move) nameOf(target *member) string {
	if n, ok := lo.FindKey(mv.replacements, target); ok {
		return replacementName(n)
	}
	return target.name()
}

// movable holds the pods that need another place if the node goes.
func (m *member) movable() []*corev1.Pod {
	return lo.Filter(m.pods, func(pod *corev1.Pod, _ int) bool { return needsPlace(pod) })
}

func needsPlace(pod *corev1.Pod) bool {
	return podutils.IsActive(pod) && !podutils.IsOwnedByDaemonSet(pod) && !podutils.IsOwnedByNode(pod) && !isDetached(pod)
}

// draining reports whether a source has its turn.
func (m *member) draining() bool { return hasTaint(m.node, karpv1.DisruptedTaintKey) }

// retry returns how often moves of this node have failed, and when the next may start.
func (m *member) retry() (failures int, after time.Time) {
	count, when, _ := strings.Cut(m.claim.Annotations[v1alpha1.MoveRetry], " ")
	failures, _ = strconv.Atoi(count)
	after, _ = time.Parse(time.RFC3339, when)
	return failures, after
}

// nextRetry waits 1, 3, 9 and 27 minutes, then an hour each time.
func (m *member) nextRetry(now time.Time) string {
	failures, _ := m.retry()
	wait := [...]time.Duration{1, 3, 9, 27, 60}[lo.Clamp(failures, 0, 4)] * time.Minute
	return fmt.Sprintf("%d %s", failures+1, now.Add(wait).UTC().Format(time.RFC3339))
}
