package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// record is a move as it is written on each of its sources. It is all that a new leader needs to finish or undo it.
type record struct {
	ID      string    `json:"id"`
	Reason  Reason    `json:"reason"`
	Started time.Time `json:"started"`
	// Turn is this source's place in the order of draining.
	Turn         int `json:"turn"`
	Replacements int `json:"replacements,omitempty"`
	// Routes lists this source's pods by target: the name of a node or a claim, or "#n" for the nth replacement.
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

func (r *record) route(target string, pod *corev1.Pod) {
	r.Routes = lo.CoalesceMapOrEmpty(r.Routes)
	r.Routes[target] = append(r.Routes[target], podKey(pod))
}

// podKey is short, to keep a full node's record small, and unique among the pods of one node.
func podKey(pod *corev1.Pod) string { return string(pod.UID[max(0, len(pod.UID)-12):]) }

func replacementName(n int) string { return "#" + strconv.Itoa(n) }

// readMoves finds the moves under way. A record that cannot be read counts as none, so its node is given back.
func (v *view) readMoves() {
	for _, m := range v.members {
		if m.claim == nil || m.deleted() {
			continue
		}
		if text := m.claim.Annotations[v1alpha1.Move]; text != "" && m.node != nil {
			if r := new(record); json.Unmarshal([]byte(text), r) == nil {
				m.record, m.move = r, v.moveOf(r.ID)
				m.move.sources = append(m.move.sources, m)
			}
		}
		if id, number, ok := strings.Cut(m.claim.Annotations[v1alpha1.Replaces], "/"); ok {
			n, _ := strconv.Atoi(number)
			v.moveOf(id).replacements[n], m.receiving = m, true
		}
	}
	for _, mv := range v.moves {
		slices.SortFunc(mv.sources, func(a, b *member) int { return a.record.Turn - b.record.Turn })
		for _, source := range mv.sources {
			source.targets = v.targets(source)
			for _, target := range source.targets {
				target.awaited, target.receiving = true, true
			}
		}
	}
}

// moveOf adds a move that has no member yet.
func (v *view) moveOf(id string) *move {
	mv, ok := lo.Find(v.moves, func(mv *move) bool { return mv.id == id })
	if !ok {
		mv = &move{id: id, replacements: map[int]*member{}}
		v.moves = append(v.moves, mv)
	}
	return mv
}

// targets returns where each pod that is still on a source is to go.
func (v *view) targets(source *member) map[*corev1.Pod]*member {
	byKey, targets := lo.KeyBy(source.movable, podKey), map[*corev1.Pod]*member{}
	for name, keys := range source.record.Routes {
		target := cmp.Or(v.byNode[name], v.byClaim[name])
		if number, ok := strings.CutPrefix(name, "#"); ok {
			n, _ := strconv.Atoi(number)
			target = source.move.replacements[n]
		}
		for _, key := range keys {
			if pod := byKey[key]; pod != nil && target != nil && !target.deleted() && !target.doomed {
				targets[pod] = target
			}
		}
	}
	return targets
}

// saveTargets makes a source's record agree with its targets.
func (m *member) saveTargets() {
	if m.record == nil {
		return
	}
	m.record.Routes = nil
	for _, pod := range m.movable {
		if target := m.targets[pod]; target != nil {
			m.record.route(m.move.nameOf(target), pod)
		}
	}
}

// nameOf is a target's name in a record.
func (mv *move) nameOf(target *member) string {
	if n, ok := lo.FindKey(mv.replacements, target); ok {
		return replacementName(n)
	}
	return target.name()
}

func needsPlace(pod *corev1.Pod) bool {
	return podutils.IsActive(pod) && !planner.IsDaemon(pod) && !isStatic(pod) && !isDetached(pod)
}

func isStatic(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "Node" && o.APIVersion == "v1" })
}

func (m *member) evacuating() bool { return m.record != nil && m.record.ID == evacuation }

func (m *member) unlaunched() bool { return m.claim != nil && m.claim.Status.ProviderID == "" }

// draining reports whether a source has its turn.
func (m *member) draining() bool { return hasTaint(m.node, karpv1.DisruptedTaintKey) }

// retry returns how often moves of this node have failed, and when the next may start.
func (m *member) retry() (failures int, after time.Time) {
	count, when, _ := strings.Cut(m.claim.Annotations[v1alpha1.MoveRetry], " ")
	failures, _ = strconv.Atoi(count)
	after, _ = time.Parse(time.RFC3339, when)
	return failures, after
}

// nextRetry waits 1, 3, 9 and 27 minutes, then an hour each time. A fallback node whose replacement EC2 refused
// has disturbed nothing, and the refusal points the next plan elsewhere. It tries three times in a row, then waits its interval.
func (v *view) nextRetry(m *member, refused bool) string {
	failures, _ := m.retry()
	wait := [...]time.Duration{1, 3, 9, 27, 60}[lo.Clamp(failures, 0, 4)] * time.Minute
	if refused && m.fallback() {
		wait = lo.Ternary(failures%3 < 2, 5*time.Second, cmp.Or(v.Settings.ReturnAfter, 5*time.Minute))
	}
	return fmt.Sprintf("%d %s", failures+1, v.Now.Add(wait).UTC().Format(time.RFC3339))
}
