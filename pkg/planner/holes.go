package planner

import (
	"slices"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// maxHoles is the most nodes whose free room one packing takes on.
const maxHoles = 64

// holesFor keeps the nodes that have room for some pod of a demand.
func (s *state) holesFor(demand []tenancy, nodes []int) []int {
	takes := s.takesSome(demand)
	return lo.Filter(nodes, func(node, _ int) bool { return takes(node) })
}

func (s *state) takesSome(demand []tenancy) func(node int) bool {
	rungs := lo.Map(demand, func(d tenancy, _ int) *rung { return s.lastRung(d.class) })
	return func(node int) bool {
		return !s.closed.Has(node) && slices.ContainsFunc(rungs, func(r *rung) bool { return r.allowed.Has(s.nodeSite(node)) && s.roomOn(r, node) > 0 })
	}
}

// lastRung holds only what kube-scheduler requires.
func (m *model) lastRung(c *class) *rung { return lo.LastOrEmpty(m.ladder(c)) }

func (m *model) nodeSites(nodes []int) pack.Set {
	sites := pack.NewSet(m.siteCount())
	for _, node := range nodes {
		sites.Add(m.nodeSite(node))
	}
	return sites
}

// narrow finds, once for all the demands that moves will make, the offerings that are not dominated.
func (m *model) narrow() {
	p := &pack.Problem{Offers: m.offers()[:len(m.offerings)]}
	everything, size := slices.Repeat(pack.Vector{plenty}, len(m.resources)), pack.NewSet(m.siteCount())
	for i, o := range m.offerings {
		if slices.Min(o.room) >= 0 {
			size.Add(i)
		}
	}
	add := func(set *pack.Set, spread *pack.Spread) {
		p.Items = append(p.Items, pack.Item{Size: everything, Rides: set, Opens: &size, Spread: spread})
	}
	add(&size, nil)
	p.Items[0].Count = 1
	for _, s := range m.stages {
		stage := pack.NewSet(m.siteCount())
		for i := s.start; i < s.end; i++ {
			stage.Add(i)
		}
		add(&stage, nil)
	}
	for _, c := range m.classes {
		if !c.moves() {
			continue
		}
		for _, r := range m.ladder(c) {
			add(r.allowed, nil)
		}
	}
	for _, t := range m.tallies {
		if t.column != nil {
			add(t.counted, &pack.Spread{Domain: t.column.domain})
		}
	}
	if m.ledger != nil {
		m.prepay(p, m.ledger.Settle(nil))
	}
	m.useful = pack.NewSet(m.siteCount())
	copy(m.useful, pack.Useful(p, 1))
	if m.limited {
		m.usefulSpot = pack.NewSet(m.siteCount())
		copy(m.usefulSpot, pack.Useful(p, 2*(&state{model: m}).limits().Depth()))
	}
}
