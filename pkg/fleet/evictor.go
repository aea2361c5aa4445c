package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

const (
	// mostFailures is how often the pod evictor tries one node.
	mostFailures = 3
	// strayRest is how long it leaves a workload alone after one of its pods found no place.
	strayRest = 24 * time.Hour
	// lookAhead is how many nodes of a NodePool it plans to empty, to choose targets that later runs will keep.
	lookAhead = 48
)

// Reasons to stay that only the pod evictor gives.
const (
	Spared        = "Spared"
	EvictionLimit = "EvictionLimit"
	GaveUp        = "GaveUp"
)

// Evictor is the pod evictor's settings. It makes the moves that need no new node, in NodePools that would otherwise have none.
type Evictor struct {
	// CPU and Memory are shares of a node's allocatable. Its requests must be below both.
	CPU, Memory    float64
	SingleReplicas bool
	// MaxEvictions is for one run: the moves that one search starts.
	MaxEvictions int
	Excluded     []string
}

func evictorOf(spec *v1alpha1.PodEviction) *Evictor {
	if spec == nil {
		return nil
	}
	return &Evictor{
		CPU: float64(spec.Threshold.CPU) / 100, Memory: float64(spec.Threshold.Memory) / 100,
		SingleReplicas: spec.EvictSingleReplicas, MaxEvictions: int(lo.FromPtrOr(spec.MaxEvictions, 20)), Excluded: spec.ExcludedNamespaces,
	}
}

// EvictsIn reports whether a NodePool is the pod evictor's: one that removes empty nodes, and empties none by itself.
func (s Settings) EvictsIn(np *karpv1.NodePool) bool {
	d := s.effective(np).Spec.Disruption
	return np.Spec.Replicas == nil && d.ConsolidationPolicy == karpv1.ConsolidationPolicyWhenEmpty && d.ConsolidateAfter.Duration != nil
}

// usage is the share of a node's allocatable that its pods request.
func (m *member) usage() (cpu, memory float64) {
	requests := resources.RequestsForPods(m.staying()...)
	share := func(name corev1.ResourceName) float64 {
		return requests.Name(name, resource.DecimalSI).AsApproximateFloat64() / m.node.Status.Allocatable.Name(name, resource.DecimalSI).AsApproximateFloat64()
	}
	return share(corev1.ResourceCPU), share(corev1.ResourceMemory)
}

// isSparse reports whether a node is the pod evictor's to look at. One that is drifted is going anyway.
func (v *view) isSparse(m *member) bool {
	if m.claim == nil || m.record != nil || !m.ready() || m.drifted() || len(m.movable) == 0 || v.nodePools[m.pool()] == nil || !v.Settings.EvictsIn(v.nodePools[m.pool()]) {
		return false
	}
	cpu, memory := m.usage()
	return cpu < v.Settings.Evictor.CPU && memory < v.Settings.Evictor.Memory
}

// spared says why the pod evictor leaves a sparse node alone, if it does.
func (v *view) spared(m *member, strays map[types.UID]time.Time) Stay {
	e := v.Settings.Evictor
	if failures, _ := m.retry(); failures >= mostFailures {
		return Stay{Reason: GaveUp, Message: fmt.Sprintf("emptying it has failed %d times; remove its annotation %s to try again", failures, v1alpha1.MoveRetry)}
	}
	obstacle, _ := v.obstacle(m, v.nodePools[m.pool()], PodEviction)
	if why := cmp.Or(v.unavailable(m), obstacle); why.Reason != "" {
		return why
	}
	for _, pod := range m.movable {
		because := func(reason, what string) Stay {
			return Stay{Reason: reason, Message: "pod " + pod.Namespace + "/" + pod.Name + " " + what}
		}
		switch {
		case slices.Contains(e.Excluded, pod.Namespace):
			return because(Spared, "is in an excluded namespace")
		case strings.HasPrefix(pod.Spec.PriorityClassName, "system-"):
			return because(Spared, "is system-critical")
		case !e.SingleReplicas && v.boundByOwner()[ownerOf(pod)] == 1:
			return because(Spared, "is a single replica, and evictSingleReplicas is false")
		case !AwaitsEviction(pod) || lo.SomeBy(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == v1alpha1.DrainingTaint }):
			return because(GaveUp, "tolerates the taint that would keep it from returning")
		case strays[ownerOf(pod)].After(v.Now):
			return because(GaveUp, "is of a workload whose last evicted pod found no place; it is left until "+strays[ownerOf(pod)].Format(time.RFC3339))
		}
	}
	if len(m.movable) > e.MaxEvictions {
		return Stay{Reason: EvictionLimit, Message: fmt.Sprintf("it has %d pods to move, and maxEvictions is %d", len(m.movable), e.MaxEvictions)}
	}
	if v.budget(m.pool(), Empty).allowed == 0 {
		return Stay{Reason: planner.NoSlot, Message: "a disruption budget of NodePool " + m.pool() + " would keep it even when empty"}
	}
	return Stay{}
}

// evictSparse starts a run of the pod evictor, unless one is under way or this search has given free room away.
func (s *search) evictSparse() error {
	if s.Settings.Evictor == nil || len(s.Moves) > 0 || len(s.movesFor(PodEviction)) > 0 {
		return nil
	}
	in, members := s.input(nil)
	in.Pools = nil
	due, strays := map[string][]planner.Source{}, s.strays()
	for node, m := range members {
		// An empty node is about to be removed, and must not be given a reason to stay.
		in.Nodes[node].Closed = in.Nodes[node].Closed || !m.ready() || m.hasPromise() || (m.claim != nil && (m.drifted() || m.notice.Kind != "" || len(m.movable) == 0))
		if !s.isSparse(m) {
			continue
		}
		if s.Stays[m.claim.Name] = s.spared(m, strays); s.Stays[m.claim.Name].Reason == "" {
			// Nothing is bought, so any node that goes is a saving. Its size stands in for a price that may not be known.
			due[m.pool()] = append(due[m.pool()], planner.Source{Node: node, HourlyCost: m.node.Status.Capacity.Cpu().AsApproximateFloat64(), Disruption: m.weight() / 1000, Horizon: time.Hour})
		}
	}
	if len(due) == 0 {
		return nil
	}
	moves, stays, err := planner.Rearrange(in, lo.Map(slices.Sorted(maps.Keys(due)), func(pool string, _ int) planner.Round {
		return planner.Round{Budget: pool, Sources: due[pool], Slots: lookAhead}
	}), planner.MoveRules{})
	for node, why := range stays {
		if members[node].claim != nil && slices.ContainsFunc(due[members[node].pool()], func(source planner.Source) bool { return source.Node == node }) {
			s.Stays[members[node].claim.Name] = why
		}
	}
	s.members = members
	left := s.Settings.Evictor.MaxEvictions
	for _, move := range moves {
		pool := members[move.Sources[0]].pool()
		slots, _ := s.slots(pool, PodEviction)
		move.Sources = lo.Filter(move.Sources, func(node, _ int) bool {
			switch m := members[node]; {
			case slots <= 0:
				s.Stays[m.claim.Name] = budgetTaken(pool, PodEviction)
			case len(m.movable) > left:
				s.Stays[m.claim.Name] = Stay{Reason: EvictionLimit, Message: "it waits for a later run"}
			default:
				slots, left = slots-1, left-len(m.movable)
				cpu, memory := m.usage()
				s.say(m, "EvictPodsFromCandidateNode", lo.Ternary(s.Settings.DryRun, "Dry run. ", "")+fmt.Sprintf(
					"Node %s has %.0f%% of its CPU and %.0f%% of its memory requested, and its %d pod(s) fit on other nodes", m.name(), 100*cpu, 100*memory, len(m.movable)))
				return true
			}
			return false
		})
		if len(move.Sources) > 0 {
			s.start(PodEviction, move)
		}
	}
	return err
}

// movesFor returns the sources of the moves under way for a reason.
func (v *view) movesFor(reason Reason) []*member {
	return lo.Filter(v.members, func(m *member, _ int) bool { return m.record != nil && m.record.Reason == reason })
}

// strays says, by owner, until when the pod evictor leaves a workload alone.
func (v *view) strays() map[types.UID]time.Time {
	all := map[types.UID]time.Time{}
	for _, m := range v.members {
		if m.claim != nil && m.claim.Annotations[v1alpha1.Strays] != "" {
			_ = json.Unmarshal([]byte(m.claim.Annotations[v1alpha1.Strays]), &all) // one that cannot be read counts as none
		}
	}
	return lo.PickBy(all, func(_ types.UID, until time.Time) bool { return until.After(v.Now) })
}

// noteStrays records the workloads whose evicted pods are left pending. Each gets a new node, which would
// be emptied in its turn, for ever. The note goes on the fullest node that stays, as the likeliest to last.
func (t *tender) noteStrays() {
	var owners []types.UID
	for _, m := range t.movesFor(PodEviction) {
		owners = append(owners, t.strayed(m)...)
	}
	if len(owners) == 0 {
		return
	}
	strays := t.strays()
	keepers := lo.Filter(t.members, func(m *member, _ int) bool { return m.claim != nil && m.node != nil && m.record == nil && !m.deleted() })
	if owners = lo.Without(owners, lo.Keys(strays)...); len(owners) == 0 || len(keepers) == 0 {
		return
	}
	for _, owner := range owners {
		strays[owner] = t.Now.Add(strayRest).UTC().Truncate(time.Second)
	}
	keeper := lo.MaxBy(keepers, func(a, b *member) bool { return len(a.pods) > len(b.pods) })
	for _, m := range keepers {
		t.annotate(m.claim, v1alpha1.Strays, lo.Ternary(m == keeper, string(lo.Must(json.Marshal(strays))), ""))
	}
}
