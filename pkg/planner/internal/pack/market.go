package pack

import (
	"cmp"
	"math"
	"slices"
)

// market is a Problem without its dominated offers. Searches share it and only read it.
type market struct {
	problem *Problem
	offers  []Offer // by rising price
	source  []int   // each offer's index in the problem
	items   []item
	spreads []Spread
	demand  Vector
	// bound is a set of prices that no offer beats, scarce ones included.
	bound []float64
	// fluid holds the prices of the relaxation, kept above zero. They change in steps
	// as the mix of resources does, and the mix drifts as nodes are bought. smooth
	// averages over nearby mixes, which gives a price to what could become the bottleneck.
	fluid, smooth []float64
}

type item struct {
	size         Vector
	rides, opens Set
	rules        Rules
	spread       int // index in market.spreads, or -1
}

// undominated returns a market that has only its offers and demand, and the items' sets.
func undominated(p *Problem, depth int) (m *market, sets []*Set) {
	m = &market{problem: p, demand: make(Vector, len(p.Items[0].Size))}
	seen := map[*Set]bool{}
	for _, it := range p.Items {
		m.demand.Add(it.Size, it.Count)
		for _, set := range [...]*Set{it.Rides, it.Opens} {
			if !seen[set] {
				seen[set], sets = true, append(sets, set)
			}
		}
	}
	m.dropDominated(sets, depth)
	return m, sets
}

func newMarket(p *Problem) *market {
	m, sets := undominated(p, 1)
	narrowed, spreadIndex := map[*Set]Set{}, map[*Spread]int{}
	for _, set := range sets {
		narrowed[set] = NewSet(len(m.offers))
		for o, source := range m.source {
			if set.Has(source) {
				narrowed[set].Add(o)
			}
		}
	}
	m.items = make([]item, len(p.Items))
	for i, it := range p.Items {
		m.items[i] = item{size: it.Size, rides: narrowed[it.Rides], opens: narrowed[it.Opens], rules: it.Rules, spread: -1}
		if it.Spread != nil {
			if _, ok := spreadIndex[it.Spread]; !ok {
				spreadIndex[it.Spread], m.spreads = len(m.spreads), append(m.spreads, *it.Spread)
			}
			m.items[i].spread = spreadIndex[it.Spread]
		}
	}
	m.price()
	return m
}

// dropDominated keeps an offer unless a cheaper one has as much useful room, is
// open to the same items, lies in the same domains and uses no more quota.
// Between pooled offers it takes depth such betters.
func (m *market) dropDominated(sets []*Set, depth int) {
	p := m.problem
	openable := NewSet(len(p.Offers))
	var last *Set
	var domains [][]int32
	for _, it := range p.Items {
		if it.Opens != last {
			last = it.Opens
			openable.Join(*last)
		}
		if it.Spread != nil && !slices.ContainsFunc(domains, func(d []int32) bool { return &d[0] == &it.Spread.Domain[0] }) {
			domains = append(domains, it.Spread.Domain)
		}
	}
	// way is an offer at its own price, or at that of one of its Prepaid.
	type way struct {
		offer   int
		price   float64
		prepaid *Prepaid
	}
	order := make([]way, 0, openable.Len())
	for o := range openable.Between(0, len(p.Offers)) {
		order = append(order, way{offer: o, price: p.Offers[o].Price})
		for k, prepaid := range p.Prepaid[o] {
			order = append(order, way{o, prepaid.Price, &p.Prepaid[o][k]})
		}
	}
	slices.SortFunc(order, func(a, b way) int {
		if a.price != b.price {
			return cmp.Compare(a.price, b.price)
		}
		return a.offer - b.offer
	})
	// rivals lists the kept offers by the quota that they are prepaid from, or under -1. No others could dominate.
	rivals := map[int][]int{}

	var members []Set // for each kept offer, the sets that it is in
	member, useful := NewSet(len(sets)), make(Vector, len(m.demand))
next:
	for _, w := range order {
		o, offer, from := w.offer, p.Offers[w.offer], -1
		if w.prepaid != nil {
			offer.Price, offer.Uses, from = w.price, append(slices.Clip(offer.Uses), w.prepaid.Use), w.prepaid.Use.Quota
			offer.Scarce, offer.prepaid = true, true
		}
		clear(member)
		for i, set := range sets {
			if set.Has(o) {
				member.Add(i)
			}
		}
		for d := range useful {
			useful[d] = min(offer.Room[d], m.demand[d])
		}
		betters := 0
		for _, k := range slices.Backward(rivals[from]) {
			kept := &m.offers[k]
			if kept.Room.Holds(useful) && members[k].Covers(member) && usesNoMore(kept.Uses, offer.Uses) &&
				len(kept.Host) == 0 && (kept.Check == 0 || kept.Check == offer.Check) &&
				!slices.ContainsFunc(domains, func(d []int32) bool { return d[o] != d[m.source[k]] }) {
				if betters++; betters == depth || kept.Pool == 0 || offer.Pool == 0 {
					continue next
				}
			}
		}
		rivals[from] = append(rivals[from], len(m.offers))
		m.offers, m.source, members = append(m.offers, offer), append(m.source, o), append(members, member.Clone())
	}
}

func usesNoMore(a, b []Use) bool {
	for _, u := range a {
		if !slices.ContainsFunc(b, func(v Use) bool { return v.Quota == u.Quota && v.PerNode >= u.PerNode && v.PerPod >= u.PerPod }) {
			return false
		}
	}
	return true
}

func (m *market) price() {
	m.bound = Prices(m.offers, m.demand)
	offers := plentiful(m.offers)
	m.fluid = Prices(offers, m.demand)
	m.smooth = slices.Clone(m.fluid)
	for d := range m.demand {
		tilted := slices.Clone(m.demand)
		tilted[d] += min(tilted[d], math.MaxInt64-tilted[d])
		for k, price := range Prices(offers, tilted) {
			m.smooth[k] += price
		}
	}
	for d := range m.fluid {
		// A resource in surplus has no price, but a node can still run out of it.
		var price, room float64
		for _, o := range m.offers {
			price, room = price+o.Price, room+float64(o.Room[d])
		}
		least := 1e-3 * price / max(room, 1)
		m.fluid[d], m.smooth[d] = m.fluid[d]+least, m.smooth[d]/float64(1+len(m.smooth))+least
	}
}
