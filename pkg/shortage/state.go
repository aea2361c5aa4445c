package shortage

import (
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// Lane is launches that tend to fail together: one NodePool's ordinary or special types, of one capacity type.
type Lane struct {
	NodePool, CapacityType string
	Special                bool
}

// LaneOf returns the lane of an offering.
func LaneOf(nodePool string, o cost.Offering) Lane {
	return Lane{nodePool, o.CapacityType, GroupOf(o.InstanceType) != Standard}
}

// Doubt is what a lane's refusals suggest beyond their own scopes.
type Doubt struct {
	// Probing allows one suspect launch at a time, until one succeeds.
	Probing bool
	// ShunFrom, unless zero, is the vCPUs from which the lane's offerings are only for pods with no other place.
	ShunFrom int64
	// NextTry, unless zero, is when such pods, or any if the lane is on-demand, may try a fully suspect launch again.
	NextTry time.Time
	// Code is that of the last refusal. Zones and Families are those of all since the last launch.
	Code            string
	Zones, Families []string
}

// Suspicion is how much a launch is like those that were refused: a point for its zones, and one for its family.
func (d Doubt) Suspicion(instanceType string, zones []string) int {
	return lo.Count([]bool{lo.Every(d.Zones, zones), slices.Contains(d.Families, familyOf(instanceType))}, true)
}

func familyOf(instanceType string) string {
	family, _, _ := strings.Cut(instanceType, ".")
	return family
}

// State is the shortages at one moment. The zero value has none.
type State struct {
	Blocks []Block
	Doubts map[Lane]Doubt
	// Problems are the blocks that need somebody to act. They are listed after they end, until a launch in their scope works or half an hour has passed.
	Problems []Block
}

// Blocker returns the test of whether an offering is blocked, for a node class with the given subnets by zone.
// A capacity reservation is sure of its instances, so it can only lack an address.
func (s State) Blocker(subnets map[string][]string) func(o cost.Offering, cpus int64) bool {
	exact, full := map[cost.Offering]bool{}, map[string][]string{}
	var wide []Block
	for _, b := range s.Blocks {
		switch {
		case b.InstanceType != "":
			exact[cost.Offering{InstanceType: b.InstanceType, Zone: b.Zone, CapacityType: b.CapacityType}] = true
		case b.Subnet != "":
			full[b.Zone] = append(full[b.Zone], b.Subnet)
		default:
			wide = append(wide, b)
		}
	}
	return func(o cost.Offering, cpus int64) bool {
		return exact[o] || full[o.Zone] != nil && lo.Every(full[o.Zone], subnets[o.Zone]) || slices.ContainsFunc(wide, func(b Block) bool {
			return b.covers(Outcome{InstanceType: o.InstanceType, CPUs: cpus}, o.CapacityType)
		})
	}
}

// Full reports whether a subnet is blocked.
func (s State) Full(subnet string) bool {
	return slices.ContainsFunc(s.Blocks, func(b Block) bool { return b.Subnet == subnet })
}

// Shuns reports whether an offering is presumed to be sold out, although EC2 has not refused it.
func (s State) Shuns(nodePool string, o cost.Offering, cpus int64) bool {
	if len(s.Doubts) == 0 {
		return false
	}
	from := s.Doubts[LaneOf(nodePool, o)].ShunFrom
	return from > 0 && cpus >= from
}

// Explain says, for people, what most keeps a capacity type from being launched. It is empty if nothing does.
func (s State) Explain(capacityType string) string {
	blocks := lo.Filter(s.Blocks, func(b Block, _ int) bool { return b.CapacityType == "" || b.CapacityType == capacityType })
	if b, ok := lo.Find(blocks, Block.needsAction); ok {
		return b.String()
	}
	codes := lo.FilterMapToSlice(s.Doubts, func(lane Lane, d Doubt) (string, bool) {
		return d.Code, lane.CapacityType == capacityType && d.ShunFrom > 0
	})
	switch {
	case len(codes) > 0:
		return "EC2 refused several spot requests in a row with " + slices.Min(codes)
	case len(blocks) > 0:
		return blocks[0].String()
	}
	return ""
}
