package fleet

import (
	"fmt"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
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
		b.allowed = min(b.nodes, np.MustGetAllowedDisruptions(frozen{now: v.Now}, b.nodes, reason.budget()))
	}
	v.budgets = lo.CoalesceMapOrEmpty(v.budgets)
	v.budgets[budgetKey{pool, reason}] = b
	return b
}

// Draining returns the provider IDs of the sources that have their turn.
func Draining(c *Cluster) map[string]bool {
	tainted := lo.SliceToMap(c.Nodes, func(node *corev1.Node) (string, bool) {
		return node.Spec.ProviderID, hasTaint(node, karpv1.DisruptedTaintKey)
	})
	return lo.FilterSliceToMap(c.Claims, func(claim *karpv1.NodeClaim) (string, bool, bool) {
		return claim.Status.ProviderID, true, claim.Annotations[v1alpha1.Move] != "" && tainted[claim.Status.ProviderID]
	})
}

// closed says why no move for a reason may start now, if so.
func (v *view) closed(reason Reason) (Stay, bool) {
	if v.Settings.Disabled {
		return Stay{Reason: Disabled, Message: "the ClusterOrchestratorConfig is disabled"}, true
	}
	switch opens, _, ok := v.Settings.window(reason).Next(v.Now); {
	case !ok:
		return Stay{Reason: Window, Message: "the replacement schedule is never open"}, true
	case opens.After(v.Now):
		return Stay{Reason: Window, Message: "the replacement schedule next opens at " + opens.Format(time.RFC3339)}, true
	}
	return Stay{}, false
}

// protected says why a node must not be emptied for a reason, whatever the PodDisruptionBudgets allow.
func (v *view) protected(m *member, reason Reason) (Stay, bool) {
	if m.node.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" || m.claim.Annotations[karpv1.DoNotDisruptAnnotationKey] == "true" {
		return Stay{Reason: DoNotDisrupt, Message: "the node is annotated " + karpv1.DoNotDisruptAnnotationKey}, true
	}
	for _, pod := range m.pods {
		name := "pod " + pod.Namespace + "/" + pod.Name
		switch owner := metav1.GetControllerOfNoCopy(pod); {
		case !podutils.IsDisruptable(pod, frozen{now: v.Now}, nil):
			return Stay{Reason: DoNotDisrupt, Message: name + " is annotated " + karpv1.DoNotDisruptAnnotationKey}, true
		case !needsPlace(pod):
		case owner == nil:
			return Stay{Reason: Unreplaceable, Message: name + " has no controller to recreate it"}, true
		case owner.Kind == "Job" && !reason.forced():
			return Stay{Reason: Unreplaceable, Message: name + " belongs to a Job, which would lose its work"}, true
		}
	}
	return Stay{}, false
}

// podBudget is a PodDisruptionBudget, with what a decision has spent of it.
type podBudget struct {
	*policyv1.PodDisruptionBudget
	selector labels.Selector
	spent    int32
}

// podBudgets returns those that an eviction of the pod would be charged to.
func (v *view) podBudgets(pod *corev1.Pod) []*podBudget {
	if v.budgetsIn == nil {
		v.budgetsIn = map[string][]*podBudget{}
		for _, pdb := range v.DisruptionBudgets {
			if selector, err := metav1.LabelSelectorAsSelector(pdb.Spec.Selector); err == nil {
				v.budgetsIn[pdb.Namespace] = append(v.budgetsIn[pdb.Namespace], &podBudget{PodDisruptionBudget: pdb, selector: selector})
			}
		}
	}
	if pod.Status.Phase == corev1.PodPending {
		return nil
	}
	matching := lo.Filter(v.budgetsIn[pod.Namespace], func(b *podBudget, _ int) bool { return b.selector.Matches(labels.Set(pod.Labels)) })
	if len(matching) == 1 && !isReady(pod) && lo.FromPtr(matching[0].Spec.UnhealthyPodEvictionPolicy) == policyv1.AlwaysAllow {
		return nil
	}
	return matching
}

func isReady(pod *corev1.Pod) bool {
	return lo.SomeBy(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue })
}

// blocked says which PodDisruptionBudget would refuse a pod's eviction now, if any.
func (v *view) blocked(pod *corev1.Pod) (Stay, bool) {
	switch budgets := v.podBudgets(pod); {
	case len(budgets) > 1:
		return Stay{Reason: PodDisruptionBudget, Message: fmt.Sprintf("pod %s/%s is under both PodDisruptionBudget %s and %s, so it can never be evicted",
			pod.Namespace, pod.Name, min(budgets[0].Name, budgets[1].Name), max(budgets[0].Name, budgets[1].Name))}, true
	case len(budgets) == 1 && budgets[0].spent >= budgets[0].Status.DisruptionsAllowed && !v.surges(pod):
		return Stay{Reason: PodDisruptionBudget, Message: fmt.Sprintf("PodDisruptionBudget %s/%s allows no eviction of pod %s", pod.Namespace, budgets[0].Name, pod.Name)}, true
	}
	return Stay{}, false
}

// spend charges one eviction to the pod's budget, unless there is none left.
func (v *view) spend(pod *corev1.Pod) bool {
	_, blocked := v.blocked(pod)
	for _, b := range lo.Ternary(blocked, nil, v.podBudgets(pod)) {
		b.spent++
	}
	return !blocked
}
