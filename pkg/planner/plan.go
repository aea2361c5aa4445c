package planner

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// Plan says where every pod of an [Input] goes. Each pod is counted once, in
// Claims, Placements or Unplaced.
type Plan struct {
	// Claims are the nodes to buy.
	Claims []Claim
	// Placements are the pods that fit on nodes of the input.
	Placements []Placement
	Unplaced   []Unplaced
	// Tangled lists the groups with pods that are unplaced because of where other
	// pods were put, and the groups tied to them. Another order of placing might fit more.
	Tangled []int
	// HourlyCost is the sum over Claims, in dollars.
	HourlyCost float64
	// Covered is the part of HourlyCost that commitments take off the bill.
	Covered float64
	// FloorHourlyCost is what the claims' pods would cost as a fluid on
	// fractional nodes, with no constraint between pods. No plan's HourlyCost beats it.
	FloorHourlyCost float64
}

// Share is Count pods of Input.Groups[Group].
type Share struct {
	Group, Count int
}

// Claim is one node to buy.
type Claim struct {
	NodePool                         string
	InstanceType, Zone, CapacityType string
	// HourlyCost is the offering's price plus the NodePool's surcharge.
	HourlyCost float64
	// Committed is set if idle commitments pay for some or all of it.
	Committed bool
	// MaxPrice is the dearest offering that should be launched in its place, without the surcharge.
	MaxPrice float64
	Pods     []Share
	// Labels and Taints are those that the planned node would have, its hostname aside.
	Labels map[string]string
	Taints []corev1.Taint
	// Requests includes DaemonSets.
	Requests, Allocatable corev1.ResourceList
	// Requirements and Alternatives say what may be launched: the planned
	// offering and others that hold the same pods at nearly the same price.
	// Alternatives starts with the planned type.
	// Claims may share these values, so copy before changing one.
	Requirements scheduling.Requirements
	Alternatives []*cloudprovider.InstanceType
	// Excluded are the spot pools that Requirements and MaxPrice let in, but that must not be launched.
	Excluded []cost.Offering
	// MinValuesRelaxed is set when fewer values than minValues asks for could be offered.
	MinValuesRelaxed bool
	// Reason says, for people, why this type was chosen.
	Reason string
}

// Offering is the one that was planned.
func (c Claim) Offering() cost.Offering {
	return cost.Offering{InstanceType: c.InstanceType, Zone: c.Zone, CapacityType: c.CapacityType}
}

// Placement is the pods that go to Input.Nodes[Node].
type Placement struct {
	Node int
	Pods []Share
}

// Unplaced is pods that fit nowhere, and why.
type Unplaced struct {
	Share
	Reason string
}
