package pack

import (
	"math"
	"slices"
)

// maxRows is the most items that column generation takes on: a pivot costs their square.
const maxRows = 160

// repeats reports whether a plan has so many nodes for its items that good loads will recur.
func (s *search) repeats(nodes []Node) bool {
	return len(s.items) <= maxRows && len(nodes) >= len(s.items) && !slices.ContainsFunc(s.offers, func(o Offer) bool { return o.Scarce })
}

// generate solves the relaxation in which whole loads are bought in fractions,
// making loads from its duals until the work runs out. It buys the whole
// numbers of them, and leaves the duals as the items' values.
func (s *search) generate(start []Node, until int) []Node {
	s.reset(nil)
	demand, alone := make([]float64, len(s.items)), make([]float64, len(s.items))
	items := make([]int, len(s.items))
	for i := range s.items {
		items[i], demand[i] = i, float64(s.left[i])
		alone[i] = 2 * s.offers[len(s.offers)-1].Price
	}
	lp, column := newCover(demand, alone), make([]float64, len(s.items))
	var loads []Node
	enter := func(tag int) bool {
		clear(column)
		for _, p := range loads[tag].Parts {
			column[p.Item] = float64(p.Count)
		}
		s.work += len(column)
		if !lp.enter(tag, column, s.offers[loads[tag].Offer].Price) {
			return false
		}
		s.work += len(column) * len(column) / 2
		for i, dual := range lp.duals {
			s.value[i] = max(dual, 1e-3*s.items[i].size.Worth(s.prices))
		}
		return true
	}
	// settle optimises over the loads known so far.
	settle := func() {
		for s.work < until {
			best, bestRatio := -1, 1+tolerance
			for tag, n := range loads {
				var worth float64
				for _, p := range n.Parts {
					worth += lp.duals[p.Item] * float64(p.Count)
				}
				s.work += len(n.Parts)
				if r := worth / s.offers[n.Offer].Price; r > bestRatio {
					best, bestRatio = tag, r
				}
			}
			if best < 0 || !enter(best) {
				return
			}
		}
	}
	for k, n := range start {
		if k == 0 || &n.Parts[0] != &start[k-1].Parts[0] {
			loads = append(loads, n)
		}
	}
	for i := range s.items {
		if parts := []Part{{i, 1}}; s.cheapest(parts, math.Inf(1)) >= 0 {
			loads = append(loads, Node{s.cheapest(parts, math.Inf(1)), parts})
		}
	}
	settle()
	// An offer that was far from paying is asked less often. Filling is greedy, so once it
	// finds nothing new, it is started from other items and with the values shaken.
	rest, exact := make([]int, len(s.offers)), make([]float64, len(s.items))
	for idle, shaken := 0, false; idle < 30 && s.work < until; idle++ {
		shaken = shaken || idle > 0
		for o, offer := range s.offers {
			if rest[o]--; rest[o] > 0 || s.work >= until {
				continue
			}
			first := -1
			if copy(exact, s.value); shaken {
				first = s.pick(len(items)+2) - 2
				for i := range s.value {
					s.value[i] *= 1 + 0.3*s.chance()
				}
			}
			parts := s.fill(o, items, first)
			copy(s.value, exact)
			ratio := s.worth(parts) / offer.Price
			if len(parts) > 0 || first < 0 {
				rest[o] = int(30 * (1 - ratio))
			}
			if ratio > 1.0005 {
				loads = append(loads, s.shrunk(Node{o, slices.Clone(parts)}))
				if enter(len(loads) - 1) {
					idle = -1
				}
			}
		}
		settle()
	}
	var nodes []Node
	for row, tag := range lp.tag {
		for k := int(lp.amount[row] + 1e-6); tag >= 0 && k > 0 && s.tryBuy(loads[tag]); k-- {
			nodes = append(nodes, loads[tag])
		}
	}
	return nodes
}
