package split

import (
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// Unplaced returns a pod as it was before [Place] gave it a side, and whether a split applies to it.
func Unplaced(pod *corev1.Pod) (*corev1.Pod, bool) {
	if OwnerOf(pod) == nil || pod.Labels[v1alpha1.Capacity] == "" {
		return pod, OwnerOf(pod) != nil
	}
	pod = pod.DeepCopy()
	affinity := nodeAffinity(pod)
	affinity.PreferredDuringSchedulingIgnoredDuringExecution = slices.DeleteFunc(affinity.PreferredDuringSchedulingIgnoredDuringExecution,
		func(t corev1.PreferredSchedulingTerm) bool {
			return lo.SomeBy(t.Preference.MatchExpressions, isAboutSide)
		})
	terms := lo.FromPtr(affinity.RequiredDuringSchedulingIgnoredDuringExecution).NodeSelectorTerms
	for i := range terms {
		// An empty term would match no node.
		if terms[i].MatchExpressions = slices.DeleteFunc(terms[i].MatchExpressions, isAboutSide); len(terms[i].MatchExpressions)+len(terms[i].MatchFields) == 0 {
			affinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
		}
	}
	return pod, true
}
