package fleet

import (
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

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

// spend charges a pod's budget for its leaving, unless there is none left. A surge costs nothing yet.
func (v *view) spend(pod *corev1.Pod) bool {
	_, blocked := v.blocked(pod)
	return !blocked && (v.surges(pod) || v.spendWithoutSurge(pod))
}

// spendWithoutSurge charges one eviction.
func (v *view) spendWithoutSurge(pod *corev1.Pod) bool {
	budgets := v.podBudgets(pod)
	if len(budgets) > 1 || len(budgets) == 1 && budgets[0].spent >= budgets[0].Status.DisruptionsAllowed {
		return false
	}
	for _, b := range budgets {
		b.spent++
	}
	return true
}

// rides reports whether a pod tolerates the taint of a node that is being emptied.
func rides(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return t.ToleratesTaint(logr.Discard(), &karpv1.DisruptedNoScheduleTaint, false)
	})
}

// riders holds the pods that stop with the node instead of being evicted.
func (m *member) riders() []*corev1.Pod {
	return lo.Filter(m.movable, func(pod *corev1.Pod, _ int) bool { return rides(pod) })
}

// blockedRiders says which PodDisruptionBudget would be broken if a node's riders all stopped now. No API guards that.
func (v *view) blockedRiders(m *member) (Stay, bool) {
	wanted := map[*podBudget]int32{}
	for _, pod := range m.riders() {
		for _, b := range v.podBudgets(pod) {
			if wanted[b]++; b.spent+wanted[b] > b.Status.DisruptionsAllowed {
				return Stay{Reason: PodDisruptionBudget, Message: fmt.Sprintf(
					"PodDisruptionBudget %s/%s does not allow its pods here to stop together, and they tolerate the taint that would keep them from returning", b.Namespace, b.Name)}, true
			}
		}
	}
	return Stay{}, false
}

// spendRiders charges the riders of a node that is going. Their budgets show that only once they have stopped.
func (v *view) spendRiders(m *member) {
	for _, pod := range lo.Filter(m.riders(), func(pod *corev1.Pod, _ int) bool { return isReady(pod) }) {
		for _, b := range v.podBudgets(pod) {
			b.spent++
		}
	}
}
