package fleet

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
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

// NodeGroupCapacityLabel is the capacity type of an EKS managed node group's nodes.
const NodeGroupCapacityLabel = "eks.amazonaws.com/capacityType"

// IsCapacityKey reports whether a node label tells spot from on-demand.
func IsCapacityKey(key string) bool {
	return key == karpv1.CapacityTypeLabelKey || key == NodeGroupCapacityLabel
}

// UnpinnedTerms is [RequiredTerms] without the conditions on the capacity type.
func UnpinnedTerms(pod *corev1.Pod) []corev1.NodeSelectorTerm {
	return lo.Map(RequiredTerms(pod), func(t corev1.NodeSelectorTerm, _ int) corev1.NodeSelectorTerm {
		t.MatchExpressions = lo.Reject(t.MatchExpressions, func(r corev1.NodeSelectorRequirement, _ int) bool { return IsCapacityKey(r.Key) })
		return t
	})
}

// fallingBack returns a pod that the distributor pinned to spot as its successor is admitted
// once spot is short: only preferring it. Otherwise no on-demand node could replace an interrupted one.
func fallingBack(pod *corev1.Pod) *corev1.Pod {
	if pod.Labels[v1alpha1.Capacity] != karpv1.CapacityTypeSpot || isDetached(pod) || lo.FromPtr(pod.Spec.Affinity).NodeAffinity == nil {
		return pod
	}
	pod = pod.DeepCopy()
	affinity, terms := pod.Spec.Affinity.NodeAffinity, UnpinnedTerms(pod)
	affinity.RequiredDuringSchedulingIgnoredDuringExecution = lo.Ternary(len(terms[0].MatchExpressions)+len(terms[0].MatchFields) > 0, &corev1.NodeSelector{NodeSelectorTerms: terms}, nil)
	affinity.PreferredDuringSchedulingIgnoredDuringExecution = append(affinity.PreferredDuringSchedulingIgnoredDuringExecution, corev1.PreferredSchedulingTerm{
		Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
			{Key: karpv1.CapacityTypeLabelKey, Operator: corev1.NodeSelectorOpIn, Values: []string{karpv1.CapacityTypeSpot}},
		}},
	})
	return pod
}
