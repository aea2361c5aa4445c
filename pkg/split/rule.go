// Package split decides which of a workload's pods run on spot and which on-demand.
//
// Each replica has a slot, and each slot a side, such that the first n slots are the
// exact split of n replicas. A new pod takes the lowest free slot ([Workload.Next],
// [Place]), a scale-down removes the highest, and [Review] repairs the rest.
// It touches no cluster or clock.
package split

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// Side is a kind of capacity. The zero value is not known.
type Side string

// The sides. Reserved capacity, and a node that does not say, count as on-demand.
const (
	Spot     Side = karpv1.CapacityTypeSpot
	OnDemand Side = karpv1.CapacityTypeOnDemand
)

// The label of an EKS managed node group's nodes.
const nodeGroupLabel, nodeGroupSpot = fleet.NodeGroupCapacityLabel, "SPOT"

// Other returns the opposite side.
func (s Side) Other() Side {
	if s == Spot {
		return OnDemand
	}
	return Spot
}

// SideOf reads Karpenter's label or, failing that, a managed node group's.
func SideOf(node *corev1.Node) Side {
	if strings.EqualFold(node.Labels[karpv1.CapacityTypeLabelKey], string(Spot)) || IsNodeGroupSpot(node) {
		return Spot
	}
	return OnDemand
}

// IsNodeGroupSpot reports whether a node is a spot node of a managed node group.
func IsNodeGroupSpot(node *corev1.Node) bool {
	return node.Labels[karpv1.CapacityTypeLabelKey] == "" && node.Labels[nodeGroupLabel] == nodeGroupSpot
}

// Rule is a split.
type Rule struct {
	// Base replicas run on-demand, and Percent of the rest. Min is a floor under that sum.
	Base, Percent, Min int
	// SpotReady keeps a workload of one replica on-demand.
	SpotReady bool
}

// OnDemand is how many of the first n slots are on-demand.
func (r Rule) OnDemand(n int) int {
	return max(min(n, r.Min), min(n, r.Base)+(max(0, n-r.Base)*r.Percent+99)/100)
}

func (r Rule) side(slot int) Side {
	if r.OnDemand(slot) > r.OnDemand(slot-1) {
		return OnDemand
	}
	return Spot
}
