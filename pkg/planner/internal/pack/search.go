package pack

import (
	"math/rand/v2"
	"slices"
)

// search is one worker's state: what is still to be packed, and scratch space.
type search struct {
	*market
	random *rand.PCG
	work   int // steps taken
	// prices value the resources: the market's fluid or smooth ones.
	prices []float64

	left       []int   // units of each item
	spreadLeft [][]int // by spread and domain
	quotaLeft  []int64
	// value is what each unit is thought to cost in a good plan.
	value []float64
	// toll is charged on top of the price, for using up a whole quota.
	toll float64

	filler filler
	load   Vector
	host   Host
}

func newSearch(m *market, worker int) *search {
	s := &search{
		market: m, random: rand.NewPCG(uint64(worker), 1), prices: [...][]float64{m.smooth, m.fluid}[worker],
		left: make([]int, len(m.items)), value: make([]float64, len(m.items)),
		spreadLeft: make([][]int, len(m.spreads)), load: make(Vector, len(m.demand)),
	}
	s.filler.room, s.filler.weight = make(Vector, len(m.demand)), make([]float64, len(m.demand))
	s.reset(nil)
	return s
}

// reset makes the given nodes the only ones bought.
func (s *search) reset(nodes []Node) {
	for i, it := range s.problem.Items {
		s.left[i] = it.Count
	}
	for i, spread := range s.spreads {
		s.spreadLeft[i] = append(s.spreadLeft[i][:0], spread.Left...)
	}
	s.quotaLeft = append(s.quotaLeft[:0], s.problem.Quotas...)
	for _, n := range nodes {
		s.buy(n, 1)
	}
}

// chance returns a number in [0, 1).
func (s *search) chance() float64 { return float64(s.random.Uint64()>>11) / (1 << 53) }

func (s *search) pick(n int) int { return int(s.random.Uint64() >> 32 * uint64(n) >> 32) }

// domainLeft points at the units that an item's spread still allows where the offer is.
func (s *search) domainLeft(it *item, offer int) *int {
	return &s.spreadLeft[it.spread][s.spreads[it.spread].Domain[s.source[offer]]]
}

// buy takes copies of a node out of what is left. A negative number gives them back.
func (s *search) buy(n Node, copies int) {
	var pods int64
	for _, p := range n.Parts {
		it := &s.items[p.Item]
		s.left[p.Item] -= p.Count * copies
		pods += it.size[0] * int64(p.Count)
		if it.spread >= 0 {
			*s.domainLeft(it, n.Offer) -= p.Count * copies
		}
	}
	for _, u := range s.offers[n.Offer].Uses {
		s.quotaLeft[u.Quota] -= (u.PerNode + u.PerPod*pods) * int64(copies)
	}
}

// tryBuy buys one node unless that would overdraw an item, a spread or a quota.
func (s *search) tryBuy(n Node) bool {
	s.buy(n, 1)
	overdrawn := slices.ContainsFunc(s.offers[n.Offer].Uses, func(u Use) bool { return s.quotaLeft[u.Quota] < 0 })
	for _, p := range n.Parts {
		it := &s.items[p.Item]
		overdrawn = overdrawn || s.left[p.Item] < 0 || (it.spread >= 0 && *s.domainLeft(it, n.Offer) < 0)
	}
	if overdrawn {
		s.buy(n, -1)
	}
	return !overdrawn
}

// cheapest returns the cheapest offer under a price that can hold the parts, which are not yet bought, or -1.
func (s *search) cheapest(parts []Part, under float64) int {
	clear(s.load)
	s.host = s.host[:0]
	s.work += 4 * len(parts)
	for _, p := range parts {
		it := &s.items[p.Item]
		s.load.Add(it.size, p.Count)
		if len(it.rules) > 0 {
			if s.host.Allows(it.rules) < p.Count {
				return -1
			}
			s.host = s.host.With(it.rules, p.Count)
		}
	}
	least := s.load.Worth(s.bound) * (1 - tolerance)
	first, _ := slices.BinarySearchFunc(s.offers, least, func(o Offer, price float64) int {
		if o.Price < price {
			return -1
		}
		return 1
	})
	for o := first; o < len(s.offers) && s.offers[o].Price < under; o++ {
		s.work++
		if n := (Node{o, parts}); s.offers[o].Room.Holds(s.load) && s.suits(n) && s.offers[o].Host.Allows(s.host) > 0 && s.tryBuy(n) {
			s.buy(n, -1)
			if s.accepted(n, s.load) {
				return o
			}
		}
	}
	return -1
}

func (s *search) suits(n Node) (opened bool) {
	for _, p := range n.Parts {
		it := &s.items[p.Item]
		if !it.rides.Has(n.Offer) {
			return false
		}
		opened = opened || it.opens.Has(n.Offer)
	}
	return opened
}

func (s *search) accepted(n Node, load Vector) bool {
	if s.offers[n.Offer].Check == 0 {
		return true
	}
	s.work += 200
	return s.problem.Accept(s.source[n.Offer], n.Parts, load)
}

// shrunk returns a node that is not yet bought on the cheapest offer that holds it.
func (s *search) shrunk(n Node) Node {
	if o := s.cheapest(n.Parts, s.offers[n.Offer].Price); o >= 0 {
		n.Offer = o
	}
	return n
}

func (s *search) worth(parts []Part) (sum float64) {
	for _, p := range parts {
		sum += s.value[p.Item] * float64(p.Count)
	}
	return sum
}
