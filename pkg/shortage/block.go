// Package shortage remembers what EC2 has refused to launch, and says what may be asked for next.
// It does no I/O and has no clock.
package shortage

import (
	"fmt"
	"slices"
	"strings"
	"time"

	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// The codes of EC2 that mean something here.
const (
	NoCapacity    = "InsufficientInstanceCapacity"
	Unfulfillable = "UnfulfillableCapacity"
	Unsupported   = "Unsupported"
	PriceTooLow   = "SpotMaxPriceTooLow"
	SpotQuota     = "MaxSpotInstanceCountExceeded"
	OnDemandQuota = "VcpuLimitExceeded"
	NoAddresses   = "InsufficientFreeAddressesInSubnet"
	NoRole        = "AuthFailure.ServiceLinkedRoleCreationNotPermitted"
	FleetLimit    = "MaxFleetCountExceeded"
	Throttled     = "RequestLimitExceeded"
	// Fault stands for every error on EC2's own side.
	Fault = "InternalError"
)

// Scope selects offerings. An empty field selects all.
type Scope struct {
	CapacityType, InstanceType, Zone, Subnet string
	// Group is the instance families that share a vCPU quota. See [GroupOf].
	Group string
}

// Block is a scope that must not be asked for.
type Block struct {
	Scope
	// MinCPU spares the instance types with fewer vCPUs.
	MinCPU int64
	Code   string
	Until  time.Time
}

// backoff is the first wait, which doubles with each failure in a row up to the longest.
type backoff struct{ first, longest time.Duration }

func (b backoff) after(failures int) time.Duration { return min(b.first<<min(failures, 16), b.longest) }

var usual = backoff{3 * time.Minute, 8 * time.Minute}

// classify returns the block that a refusal calls for, if any.
func classify(r Outcome, capacityType string) (Block, backoff, bool) {
	b := Block{Code: r.Code}
	switch r.Code {
	case NoCapacity, Unfulfillable, PriceTooLow:
		b.Scope = Scope{CapacityType: capacityType, InstanceType: r.InstanceType, Zone: r.Zone}
		return b, usual, r.InstanceType != ""
	case Unsupported:
		b.Scope = Scope{CapacityType: capacityType, InstanceType: r.InstanceType, Zone: r.Zone}
		return b, backoff{2 * time.Hour, 12 * time.Hour}, r.InstanceType != ""
	case SpotQuota, OnDemandQuota:
		b.Scope, b.MinCPU = Scope{CapacityType: capacityType, Group: GroupOf(r.InstanceType)}, r.CPUs
		return b, usual, true
	case NoAddresses:
		b.Scope = Scope{Zone: r.Zone, Subnet: r.Subnet}
		return b, usual, r.Subnet != ""
	case NoRole:
		b.Scope = Scope{CapacityType: karpv1.CapacityTypeSpot}
		return b, usual, true
	case FleetLimit:
		return b, backoff{15 * time.Second, 2 * time.Minute}, true
	}
	return b, usual, false
}

func (b Block) covers(o Outcome, capacityType string) bool {
	selects := func(field, value string) bool { return field == "" || field == value }
	return selects(b.CapacityType, capacityType) && selects(b.InstanceType, o.InstanceType) && selects(b.Zone, o.Zone) &&
		selects(b.Subnet, o.Subnet) && o.CPUs >= b.MinCPU && (b.Group == "" || b.Group == GroupOf(o.InstanceType))
}

// Standard is the quota group of the A, C, D, H, I, M, R, T and Z families.
const Standard = "Standard"

// GroupOf names the vCPU quota that an instance type counts against.
func GroupOf(instanceType string) string {
	series := instanceType[:max(0, strings.IndexAny(instanceType, "0123456789-"))]
	switch series {
	case "g", "gr", "vt":
		return "G and VT"
	case "p", "f", "x", "dl", "hpc":
		return strings.ToUpper(series)
	case "inf":
		return "Inf"
	case "trn":
		return "Trn"
	case "u":
		return "High Memory"
	}
	return Standard
}

// needsAction reports whether a block will come back until somebody changes the account.
func (b Block) needsAction() bool {
	return slices.Contains([]string{SpotQuota, OnDemandQuota, NoAddresses, NoRole, FleetLimit}, b.Code)
}

// String says what happened and, where there is one, the fix.
func (b Block) String() string {
	switch b.Code {
	case SpotQuota:
		return fmt.Sprintf(`the spot vCPU quota for %s instances is used up (%s); raise "All %[1]s Spot Instance Requests" in Service Quotas`, b.Group, b.Code)
	case OnDemandQuota:
		return fmt.Sprintf(`the on-demand vCPU quota for %s instances is used up (%s); raise "Running On-Demand %[1]s instances" in Service Quotas`, b.Group, b.Code)
	case NoAddresses:
		return fmt.Sprintf("%s in %s has no free address (%s); add a subnet to the node class", b.Subnet, b.Zone, b.Code)
	case NoRole:
		return "the account has no service-linked role for spot (" + b.Code + `); run "aws iam create-service-linked-role --aws-service-name spot.amazonaws.com"`
	case FleetLimit:
		return "the account has too many fleets (" + b.Code + "); delete those that are not in use"
	}
	return fmt.Sprintf("EC2 refused %s (%s, %s) with %s", b.InstanceType, b.CapacityType, b.Zone, b.Code)
}
