package planner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// offering is one thing that a NodePool can launch, with every label that pods ask about settled.
type offering struct {
	*machine
	sale
	variant int
	// price is what plans compare: with the surcharge and any premium.
	price float64
	// room is what is left for pods after DaemonSets.
	room pack.Vector
	uses []pack.Use
}

// machine is an instance type in a NodePool.
type machine struct {
	*listing
	pool      *pool
	index     int
	empty     pack.Vector // allocatable, as a vector
	offerings []int
}

// stage is a run of offerings that a pod tries together: those of the NodePools
// with one weight, and within them first the ordinary, then metal and accelerators.
type stage struct {
	start, end int
	// reach is the end of this weight's offerings.
	reach int
}

func onlyValue(r *scheduling.Requirement) (string, bool) {
	if r == nil || r.Len() != 1 {
		return "", false
	}
	return r.Values()[0], true
}

func (o *offering) id() cost.Offering {
	return cost.Offering{InstanceType: o.it.Name, Zone: o.zone, CapacityType: o.capacityType}
}

// hourly is what a node of the offering costs.
func (o *offering) hourly() float64 { return o.pool.policy.Hourly(o.source.Price) }

// lastResort is true for exotic offerings, unless they are reserved and so already paid for.
func (o *offering) lastResort() bool {
	return o.exotic && o.capacityType != karpv1.CapacityTypeReserved
}

func (m *model) listOfferings() {
	asked := m.askedLabels()
	var all []offering
	for _, p := range m.pools {
		p.vary(asked)
		all = m.appendOfferings(all, p)
	}
	order := make([]*offering, len(all))
	for i := range all {
		order[i] = &all[i]
	}
	slices.SortFunc(order, func(a, b *offering) int {
		if c := compareStages(a, b); c != 0 {
			return c
		}
		if a.price != b.price {
			return cmp.Compare(a.price, b.price)
		}
		if a.machine == b.machine && a.zone != b.zone {
			return strings.Compare(a.zone, b.zone)
		}
		return cmp.Or(strings.Compare(a.pool.name, b.pool.name), strings.Compare(a.it.Name, b.it.Name), strings.Compare(a.zone, b.zone),
			strings.Compare(a.capacityType, b.capacityType), a.variant-b.variant, strings.Compare(a.reservation(), b.reservation()))
	})
	m.offerings = make([]offering, len(all))
	for i, o := range order {
		m.offerings[i], o.offerings = *o, append(o.offerings, i)
		if i == 0 || compareStages(order[i-1], o) != 0 {
			m.stages = append(m.stages, stage{start: i})
		}
		m.stages[len(m.stages)-1].end = i + 1
	}
	for i := range m.stages {
		s := &m.stages[i]
		if s.reach = s.end; i+1 < len(m.stages) && m.offerings[s.end].pool.weight == m.offerings[s.start].pool.weight {
			s.reach = m.stages[i+1].end
		}
	}
}

func compareStages(a, b *offering) int {
	switch {
	case a.pool.weight != b.pool.weight:
		return cmp.Compare(b.pool.weight, a.pool.weight)
	case a.lastResort() == b.lastResort():
		return 0
	case a.lastResort():
		return 1
	}
	return -1
}

func (m *model) appendOfferings(all []offering, p *pool) []offering {
	listings := p.listings()
	all = slices.Grow(all, len(p.variants)*lo.SumBy(listings, func(l *listing) int { return len(l.sales) }))
	machines, indexes := make([]machine, len(listings)), make([]int, cap(all)-len(all))
	for i, l := range listings {
		n := len(l.sales) * len(p.variants)
		machines[i], indexes = machine{listing: l, pool: p, index: m.machines, empty: l.basics, offerings: indexes[:0:n]}, indexes[n:]
		if m.machines++; len(m.resources) > len(basics) {
			machines[i].empty = m.room(l.allocatable, func(driver string) (int, bool) {
				limit, ok := p.AttachLimits[l.it.Name]
				return limit, ok && driver == EBSDriver
			})
		}
		for _, s := range l.sales {
			price := p.policy.Hourly(s.source.Price) + m.in.Premiums[cost.Offering{InstanceType: l.it.Name, Zone: s.zone, CapacityType: s.capacityType}]
			for v := range p.variants {
				all = append(all, offering{machine: &machines[i], sale: s, variant: v, price: price})
			}
		}
	}
	return all
}

func (o *offering) reservation() string {
	if o.capacityType != karpv1.CapacityTypeReserved {
		return ""
	}
	id, _ := onlyValue(o.source.Requirements[cloudprovider.ReservationIDLabel])
	return id
}
