package split

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// A topology spread counts only the nodes that a pod's required affinity allows, so a pin would hide the other side from it.

func selectsNodes(pod *corev1.Pod) bool {
	return len(pod.Spec.NodeSelector) > 0 ||
		lo.SomeBy(fleet.UnpinnedTerms(pod), func(t corev1.NodeSelectorTerm) bool { return len(t.MatchExpressions)+len(t.MatchFields) > 0 })
}

// spreadOverBothSides changes nothing for a pod whose own affinity would be ignored along with the pin.
func spreadOverBothSides(pod *corev1.Pod) {
	for _, c := range lo.ToSlicePtr(pod.Spec.TopologySpreadConstraints) {
		if c.NodeAffinityPolicy == nil && !selectsNodes(pod) {
			c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
		}
	}
}

// pinBreaksSpread reports whether a hard spread would still count one side only.
func pinBreaksSpread(pod *corev1.Pod) bool {
	return lo.SomeBy(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		policy := lo.FromPtr(c.NodeAffinityPolicy)
		return c.WhenUnsatisfiable == corev1.DoNotSchedule && (policy == corev1.NodeInclusionPolicyHonor || policy == "" && selectsNodes(pod))
	})
}
