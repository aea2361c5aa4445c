package planner

import (
	"slices"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// Floors returns the FloorHourlyCost of the input's groups on new nodes, for each of many ways to
// scale them. Each has a count for every group. Pods that fit nowhere, even alone, are left out.
func Floors(in Input, counts [][]int) ([]float64, error) {
	in.Nodes, in.Commitments = nil, nil
	in.Groups = lo.Map(in.Groups, func(g Group, _ int) Group { g.Count = 1; return g })
	m, err := compile(&in, false)
	if err != nil {
		return nil, err
	}
	demand := lo.Map(m.pending, func(c *class, _ int) tenancy { return tenancy{c, 1} })
	a := newState(m).place(demand, nil, 0)
	placed := lo.Without(m.pending, lo.Map(a.missing(), func(t tenancy, _ int) *class { return t.class })...)
	floor := a.relaxation((*offering).hourly)
	return lo.Map(counts, func(count []int, _ int) float64 {
		load := make(pack.Vector, len(m.resources))
		for _, c := range placed {
			load.Add(c.size, lo.SumBy(c.members, func(s Share) int { return count[s.Group] }))
		}
		return floor(load)
	}), nil
}

// floor is the least that the bought nodes' pods could cost, on any offering that one of them is allowed.
func (a *attempt) floor() float64 { return a.relaxation((*offering).hourly)(a.load()) }

// fluidCost is the floor at the prices that plans compare.
func (a *attempt) fluidCost() float64 {
	allowed := a.intern(a.allowed())
	if a.fluids[allowed] == nil {
		a.fluids[allowed] = a.relaxation(func(o *offering) float64 { return o.price })
	}
	return a.fluids[allowed](a.load())
}

func (a *attempt) load() pack.Vector {
	load := make(pack.Vector, len(a.resources))
	for _, n := range a.nodes {
		load.Add(n.load, 1)
	}
	return load
}

// allowed returns the offerings that any of the attempt's pods may use.
func (a *attempt) allowed() pack.Set {
	allowed := pack.NewSet(a.siteCount())
	for _, l := range a.lots {
		for _, part := range l.unit {
			allowed.Join(*part.allowed)
		}
	}
	if a.useful != nil {
		allowed.Keep(a.useful)
	}
	return allowed
}

// relaxation prices a load as a fluid, on the allowed offerings.
func (a *attempt) relaxation(price func(*offering) float64) func(load pack.Vector) float64 {
	var frontier pack.Frontier
	var reserved []pack.Offer
	var stock []int
	for i := range a.allowed().Between(0, len(a.offerings)) {
		switch o := &a.offerings[i]; {
		case slices.Min(o.room) < 0:
		case o.capacityType == karpv1.CapacityTypeReserved:
			reserved, stock = append(reserved, pack.Offer{Price: price(o) + 1e-12, Room: o.room}), append(stock, o.source.ReservationCapacity)
		default:
			frontier.Add(price(o), o.room)
		}
	}
	return func(load pack.Vector) float64 { return frontier.Floor(load, reserved, stock) }
}
