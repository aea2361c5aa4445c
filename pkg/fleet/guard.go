package fleet

import (
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	nodeutils "sigs.k8s.io/karpenter/pkg/utils/node"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Stay is why a node is in no move. Its Reason is one of the planner's, or of those below.
type Stay = planner.Stay

// Reasons to stay.
const (
	NotReady            = "NotReady"
	Disabled            = "Disabled"
	Policy              = "Policy"
	Recent              = "Recent"
	Window              = "Window"
	Backoff             = "Backoff"
	DoNotDisrupt        = "DoNotDisrupt"
	PodDisruptionBudget = "PodDisruptionBudget"
	Unreplaceable       = "Unreplaceable"
	Held                = "FallbackHold"
	NoPrice             = "NoPrice"
)

// frozen is the clock that Karpenter's predicates get.
type frozen struct {
	clock.Clock
	now time.Time
}

func (f frozen) Now() time.Time                  { return f.now }
func (f frozen) Since(t time.Time) time.Duration { return f.now.Sub(t) }

func (m *member) pool() string { return m.claim.Labels[karpv1.NodePoolLabelKey] }

func (m *member) ready() bool {
	return m.initialized() && nodeutils.GetCondition(m.node, corev1.NodeReady).Status == corev1.ConditionTrue
}

// budget is a NodePool's disruption budget for one reason.
type budget struct {
	nodes, allowed int
	// taken counts the nodes that are draining, going or not ready.
	taken int
	// moving counts the sources of moves, and waiting those whose turn has not come.
	moving, waiting int
}

type budgetKey struct {
	pool   string
	reason Reason
}

func (v *view) budget(pool string, reason Reason) budget {
	b, ok := v.budgets[budgetKey{pool, reason}]
	if ok {
		return b
	}
	for _, m := range v.members {
		if m.claim == nil || m.pool() != pool || !m.initialized() || m.condition(karpv1.ConditionTypeInstanceTerminating).Status == metav1.ConditionTrue {
			continue
		}
		if b.nodes++; m.deleted() || m.draining() || !m.ready() {
			b.taken++
		} else if m.record != nil {
			b.waiting++
		}
		if m.record != nil {
			b.moving++
		}
	}
	if np := v.nodePools[pool]; np != nil {
		b.allowed = min(b.nodes, np.MustGetAllowedDisruptions(frozen{now: v.Now}, b.nodes, reason.Budget()))
	}
	v.budgets = lo.CoalesceMapOrEmpty(v.budgets)
	v.budgets[budgetKey{pool, reason}] = b
	return b
}

// Draining returns the provider IDs of the sources that have their turn, and of doomed nodes.
func Draining(c *Cluster) map[string]bool {
	ids := map[string]bool{}
	for _, m := range join(c).members {
		if m.doomed || m.claim != nil && m.claim.Annotations[v1alpha1.Move] != "" && m.draining() {
			ids[m.claim.Status.ProviderID] = true
		}
	}
	return ids
}

// closed says why no move for a reason may start now, if so.
func (v *view) closed(reason Reason) (Stay, bool) {
	if v.Settings.Disabled {
		return Stay{Reason: Disabled, Message: "the ClusterOrchestratorConfig is disabled"}, true
	}
	switch opens, _, ok := v.Settings.Window(reason).Next(v.Now); {
	case !ok:
		return Stay{Reason: Window, Message: "the replacement schedule is never open"}, true
	case opens.After(v.Now):
		return Stay{Reason: Window, Message: "the replacement schedule next opens at " + opens.Format(time.RFC3339)}, true
	}
	return Stay{}, false
}

// pinned reports whether a registered node, or its claim, is annotated do-not-disrupt.
func (m *member) pinned() bool {
	return m.registered() && (m.node.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" || m.claim.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true")
}

// protected says why a node must not be emptied for a reason, whatever the PodDisruptionBudgets allow.
func (v *view) protected(m *member, reason Reason) (Stay, bool) {
	if m.pinned() {
		return Stay{Reason: DoNotDisrupt, Message: "the node is annotated " + karpv1.DoNotDisruptAnnotationKey}, true
	}
	for _, pod := range lo.Ternary(m.overrides(reason), nil, m.pods) {
		if why, ok := v.protects(pod, reason); ok {
			return why, true
		}
	}
	return Stay{}, false
}

// overrides reports whether the NodePool's owner has said, with a terminationGracePeriod, that no pod holds up
// drift for longer than that. We still evict no protected pod: the node is left to Karpenter's drain, as it would be.
func (m *member) overrides(reason Reason) bool {
	return reason == Drifted && m.claim.Spec.TerminationGracePeriod != nil
}

// protects says why a pod must not be evicted for a reason, whatever the PodDisruptionBudgets allow.
func (v *view) protects(pod *corev1.Pod, reason Reason) (Stay, bool) {
	because := func(reason, what string) (Stay, bool) {
		return Stay{Reason: reason, Message: "pod " + pod.Namespace + "/" + pod.Name + " " + what}, true
	}
	switch owner := metav1.GetControllerOfNoCopy(pod); {
	case !podutils.IsDisruptable(pod, frozen{now: v.Now}, nil):
		return because(DoNotDisrupt, "is annotated "+karpv1.DoNotDisruptAnnotationKey)
	case !needsPlace(pod):
	case owner == nil:
		return because(Unreplaceable, "has no controller to recreate it")
	case owner.Kind == "Job" && (!reason.forced() || reason == Rebalanced):
		return because(Unreplaceable, "belongs to a Job, which would lose its work")
	}
	return Stay{}, false
}
