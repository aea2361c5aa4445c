package rightsize

import (
	"fmt"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Prices asks the planner what pods cost on one market, and remembers the answers.
type Prices struct {
	Market planner.Input
	known  map[string]*float64
}

// of is one pod's share of a perfectly packed node, or nil if it fits on none. Whole
// nodes would make the price of a small workload that of the smallest instance type.
func (p *Prices) of(pod *corev1.Pod) *float64 {
	pod.Labels, pod.Spec.TopologySpreadConstraints = nil, nil
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: lo.FromPtr(pod.Spec.Affinity).NodeAffinity}
	class := planner.ClassOf(pod)
	if p.known = lo.CoalesceMapOrEmpty(p.known); !lo.HasKey(p.known, class) {
		in := p.Market
		in.Groups, in.Nodes = []planner.Group{{Pod: pod, Count: 1}}, nil
		plan, err := planner.Solve(in)
		p.known[class] = lo.Ternary(err == nil && len(plan.Claims) > 0, &plan.FloorHourlyCost, nil)
	}
	return p.known[class]
}

// Price describes a rule's workloads, and what following their recommendations would save.
func Price(sized []Sized, prices *Prices) (workloads []v1alpha1.SizedWorkload, hourlySaving string) {
	dollars := func(amount float64) string { return fmt.Sprintf("%.4f", amount) }
	requests := func(pod *corev1.Pod) corev1.ResourceList {
		return lo.PickByKeys(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}), []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory})
	}
	saving := 0.0
	for _, s := range sized {
		w := v1alpha1.SizedWorkload{Kind: s.Kind, Name: s.GetName(), Requests: requests(s.Pod())}
		if resized := s.recommended(); resized != nil {
			w.Recommended = requests(resized)
			if before, after := prices.of(s.Pod()), prices.of(resized); before != nil && after != nil {
				n := float64(s.Replicas)
				saving += n * (*before - *after)
				w.HourlyCost, w.RecommendedHourlyCost, hourlySaving = dollars(*before*n), dollars(*after*n), dollars(saving)
			}
		}
		workloads = append(workloads, w)
	}
	return workloads, hourlySaving
}

// recommended returns the pod with the recommendation applied, or nil if there is none yet.
func (s Sized) recommended() (resized *corev1.Pod) {
	pod := s.Pod()
	for _, r := range lo.FromPtr(s.VPA.Status.Recommendation).ContainerRecommendations {
		for _, policy := range s.VPA.Spec.ResourcePolicy.ContainerPolicies {
			for _, c := range lo.ToSlicePtr(pod.Spec.Containers) {
				if c.Name == r.ContainerName && c.Name == policy.ContainerName {
					c.Resources.Requests, resized = lo.Assign(c.Resources.Requests, lo.PickByKeys(r.Target, *policy.ControlledResources)), pod
				}
			}
		}
	}
	return resized
}
