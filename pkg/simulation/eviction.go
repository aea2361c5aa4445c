package simulation

import (
	"slices"

	"github.com/samber/lo"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// AddDisruptionBudget adds a PodDisruptionBudget, whose status the simulation keeps. The caller may change its spec later.
func (s *Simulation) AddDisruptionBudget(pdb *policyv1.PodDisruptionBudget) {
	s.budgets = append(s.budgets, pdb)
	s.stir()
}

// selected returns the workloads whose pods a selector matches.
func (s *Simulation) selected(selector *metav1.LabelSelector, namespaces ...string) []*Workload {
	matcher, err := metav1.LabelSelectorAsSelector(selector)
	return lo.Filter(s.workloads, func(w *Workload, _ int) bool {
		return err == nil && w.Kind != Buffer && slices.Contains(namespaces, w.template.Namespace) && matcher.Matches(labels.Set(w.template.Labels))
	})
}

// updateStatus is the disruption controller. A pod outside its ReplicaSet is healthy, but not expected.
func (s *Simulation) updateStatus(pdb *policyv1.PodDisruptionBudget) {
	workloads := s.selected(pdb.Spec.Selector, pdb.Namespace)
	expected, healthy := lo.SumBy(workloads, (*Workload).Replicas), lo.SumBy(workloads, (*Workload).Ready)
	desired, _ := intstr.GetScaledValueFromIntOrPercent(pdb.Spec.MinAvailable, expected, true)
	if pdb.Spec.MaxUnavailable != nil {
		unavailable, _ := intstr.GetScaledValueFromIntOrPercent(pdb.Spec.MaxUnavailable, expected, true)
		desired = max(0, expected-unavailable)
	}
	pdb.Status = policyv1.PodDisruptionBudgetStatus{
		ExpectedPods: int32(expected), CurrentHealthy: int32(healthy), DesiredHealthy: int32(desired), DisruptionsAllowed: int32(max(0, healthy-desired)),
	}
}

// mayEvict is the eviction API's answer.
func (s *Simulation) mayEvict(p *pod) bool {
	budgets := lo.Filter(s.budgets, func(pdb *policyv1.PodDisruptionBudget, _ int) bool {
		return slices.Contains(s.selected(pdb.Spec.Selector, pdb.Namespace), p.workload)
	})
	// A pod that is not Ready is still in the phase Pending here, which no budget protects.
	if len(budgets) == 0 || !p.serving() {
		return true
	}
	s.updateStatus(budgets[0])
	return len(budgets) == 1 && budgets[0].Status.DisruptionsAllowed > 0
}

// evict reports whether the eviction API let the pod go. move is nil for Karpenter's drain.
func (s *Simulation) evict(p *pod, move *Move) bool {
	if !s.mayEvict(p) {
		return false
	}
	s.take(p, move)
	return true
}

func (s *Simulation) take(p *pod, move *Move) {
	w := p.workload
	s.trace("%s is evicted from %s", p.Name, p.node.Name)
	s.Evictions = append(s.Evictions, Eviction{At: s.now, Workload: w, Node: p.node, Move: move, Earlier: len(p.past)})
	if w.Kind == Bare {
		w.replicas--
	} else if !p.released() {
		p.vacate(move)
	}
	s.deletePod(p)
	if ready := w.Ready(); w.LeastReady < 0 || ready < w.LeastReady {
		w.LeastReady = ready
	}
}

// vacate hands the pod's past on to its workload's next pod.
func (p *pod) vacate(move *Move) {
	p.workload.vacancies = append(p.workload.vacancies, append(slices.Clip(p.past), move))
}
