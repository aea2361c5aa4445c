package split

import (
	"slices"
	"strconv"

	"github.com/awslabs/operatorpkg/status"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// The values of the annotation [v1alpha1.Placement].
const (
	Pinned    = "Pinned"
	Preferred = "Preferred"
	Fallback  = "Fallback"
)

// surplusCost makes a pod with no slot the first to go. To Karpenter it is a hundredth of a pod's weight.
const surplusCost = -1_000_000

// Supply is what the cluster can run pods on.
type Supply struct {
	NodePools []*karpv1.NodePool
	// NodeGroupSpot is set if a managed node group has spot nodes.
	NodeGroupSpot bool
	// PreferSpot is the policy's.
	PreferSpot bool
}

// OwnerOf returns the workload that a pod is split within, or nil if the pod is left alone.
// It is if it has a say of its own on its capacity type.
func OwnerOf(pod *corev1.Pod) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || !slices.Contains([]string{"apps/v1" + ReplicaSet, "apps/v1" + StatefulSet, "batch/v1" + Job}, owner.APIVersion+owner.Kind) ||
		pod.Annotations[v1alpha1.Distribute] == "false" || pod.Spec.SchedulerName == "fargate-scheduler" {
		return nil
	}
	if pod.Labels[v1alpha1.Capacity] == "" && choosesSide(pod) {
		return nil
	}
	return owner
}

func isAboutSide(r corev1.NodeSelectorRequirement) bool { return fleet.IsCapacityKey(r.Key) }

func choosesSide(pod *corev1.Pod) bool {
	terms := slices.Clone(fleet.RequiredTerms(pod))
	for _, preferred := range lo.FromPtr(lo.FromPtr(pod.Spec.Affinity).NodeAffinity).PreferredDuringSchedulingIgnoredDuringExecution {
		terms = append(terms, preferred.Preference)
	}
	return lo.SomeBy(lo.Keys(pod.Spec.NodeSelector), fleet.IsCapacityKey) ||
		lo.SomeBy(terms, func(t corev1.NodeSelectorTerm) bool { return lo.SomeBy(t.MatchExpressions, isAboutSide) }) ||
		lo.SomeBy(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return fleet.IsCapacityKey(c.TopologyKey) })
}

// Offers reports whether some NodePool could launch a node of a side for a pod, were it not pinned.
func (s Supply) Offers(pod *corev1.Pod, side Side) bool {
	probe := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: pod.Spec.NodeSelector, Tolerations: pod.Spec.Tolerations}}
	require(probe, fleet.UnpinnedTerms(pod), Supply{}.alternatives(side))
	return lo.SomeBy(s.NodePools, func(np *karpv1.NodePool) bool {
		broken := lo.SomeBy(np.Status.Conditions, func(c status.Condition) bool {
			return c.Type == status.ConditionReady && c.Status == metav1.ConditionFalse
		})
		return np.DeletionTimestamp == nil && np.Spec.Replicas == nil && !broken && fleet.Admits(np, probe)
	})
}

// alternatives selects the nodes of a side. The one that Karpenter can launch for comes
// last, since it drops the others for good before it gives up any of a pod's preferences.
func (s Supply) alternatives(side Side) [][]corev1.NodeSelectorRequirement {
	operator := lo.Ternary(side == Spot, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn)
	karpenter := corev1.NodeSelectorRequirement{Key: karpv1.CapacityTypeLabelKey, Operator: operator, Values: []string{string(Spot)}}
	if !s.NodeGroupSpot {
		return [][]corev1.NodeSelectorRequirement{{karpenter}}
	}
	return [][]corev1.NodeSelectorRequirement{
		{{Key: karpv1.CapacityTypeLabelKey, Operator: corev1.NodeSelectorOpDoesNotExist}, {Key: nodeGroupLabel, Operator: operator, Values: []string{nodeGroupSpot}}},
		{karpenter, {Key: karpv1.CapacityTypeLabelKey, Operator: corev1.NodeSelectorOpExists}},
	}
}

func nodeAffinity(pod *corev1.Pod) *corev1.NodeAffinity {
	pod.Spec.Affinity = lo.CoalesceOrEmpty(pod.Spec.Affinity, &corev1.Affinity{})
	pod.Spec.Affinity.NodeAffinity = lo.CoalesceOrEmpty(pod.Spec.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	return pod.Spec.Affinity.NodeAffinity
}

// require makes a pod need one of its own terms and one of the alternatives.
func require(pod *corev1.Pod, own []corev1.NodeSelectorTerm, alternatives [][]corev1.NodeSelectorRequirement) {
	required := &corev1.NodeSelector{}
	for _, alternative := range alternatives {
		for _, term := range own {
			term.MatchExpressions = slices.Concat(term.MatchExpressions, alternative)
			required.NodeSelectorTerms = append(required.NodeSelectorTerms, term)
		}
	}
	nodeAffinity(pod).RequiredDuringSchedulingIgnoredDuringExecution = required
}

// Place returns a new pod as it is to be admitted. short is set if pods of its
// workload have lately waited in vain for that side.
func Place(pod *corev1.Pod, at Member, s Supply, short bool) *corev1.Pod {
	pod = pod.DeepCopy()
	placement, kind := Pinned, metav1.GetControllerOfNoCopy(pod).Kind
	switch {
	// Only deleting a pod undoes a pin, and a Job would count that as a failure.
	case kind == Job, at.Side == Spot && s.PreferSpot, pinBreaksSpread(pod), !s.Offers(pod, at.Side):
		placement = Preferred
	case short:
		placement = Fallback
	}
	if placement == Pinned {
		spreadOverBothSides(pod)
		require(pod, fleet.RequiredTerms(pod), s.alternatives(at.Side))
	} else {
		affinity := nodeAffinity(pod)
		for _, alternative := range slices.Backward(s.alternatives(at.Side)) {
			affinity.PreferredDuringSchedulingIgnoredDuringExecution = append(affinity.PreferredDuringSchedulingIgnoredDuringExecution,
				corev1.PreferredSchedulingTerm{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchExpressions: alternative}})
		}
	}
	metav1.SetMetaDataLabel(&pod.ObjectMeta, v1alpha1.Capacity, string(at.Side))
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.Placement, placement)
	number(pod, at.Slot, kind)
	return pod
}

// number writes a pod's slot, and has a ReplicaSet remove the highest first. A deletion cost of the user's own stays.
func number(pod *corev1.Pod, slot int, kind string) {
	costOf := func(slot int) string { return strconv.Itoa(lo.Ternary(slot == 0, surplusCost, -slot)) }
	if kind == ReplicaSet && (!fleet.HasOwnDeletionCost(pod) || pod.Annotations[corev1.PodDeletionCost] == costOf(MemberOf(pod, "").Slot)) {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, corev1.PodDeletionCost, costOf(slot))
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.Slot, strconv.Itoa(slot))
}
