package fleet

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

// Admits reports whether a NodePool's labels, requirements and taints let a pod onto some node of it.
// It needs no instance types, and so says nothing about room.
func Admits(np *karpv1.NodePool, pod *corev1.Pod) bool {
	template := np.Spec.Template
	taints := lo.Reject(template.Spec.Taints, func(t corev1.Taint, _ int) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule })
	if scheduling.Taints(taints).ToleratesPod(pod) != nil {
		return false
	}
	offered := scheduling.NewLabelRequirements(lo.Assign(template.Labels, map[string]string{karpv1.NodePoolLabelKey: np.Name}))
	offered.Add(scheduling.NewNodeSelectorRequirementsWithMinValues(template.Spec.Requirements...).Values()...)
	return lo.SomeBy(RequiredTerms(pod), func(term corev1.NodeSelectorTerm) bool {
		wanted := scheduling.NewLabelRequirements(pod.Spec.NodeSelector)
		wanted.Add(scheduling.NewNodeSelectorRequirements(term.MatchExpressions...).Values()...)
		return len(term.MatchFields) == 0 && offered.IsCompatible(wanted, scheduling.AllowUndefinedWellKnownLabels)
	})
}

// RequiredTerms returns the alternatives of a pod's required node affinity, or one without conditions.
func RequiredTerms(pod *corev1.Pod) []corev1.NodeSelectorTerm {
	required := lo.FromPtr(lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity).RequiredDuringSchedulingIgnoredDuringExecution)
	return lo.CoalesceSliceOrEmpty(required.NodeSelectorTerms, []corev1.NodeSelectorTerm{{}})
}
