package pack

import "math"

// maxSplits bounds the exact method: the pairs of a sub-multiset of the units and a part of it.
const maxSplits = 200_000

// exact finds the optimum of a small problem by dynamic programming over the
// sub-multisets of its units. Each node is priced as if it were the only one,
// so the answer is given up if the nodes overdraw a spread or quota together.
func (s *search) exact(work int) ([]Node, bool) {
	states, splits := 1, 1
	stride := make([]int, len(s.items))
	for i, n := range s.left {
		stride[i], states, splits = states, states*(n+1), splits*((n+1)*(n+2)/2)
		if n > 1000 || splits > min(maxSplits, 1000+work/4) {
			return nil, false
		}
	}
	partsOf := func(state int, parts []Part) []Part {
		for i, n := range s.left {
			if count := state / stride[i] % (n + 1); count > 0 {
				parts = append(parts, Part{i, count})
			}
		}
		return parts
	}
	// price is for one node that holds the state, cost for the best nodes, and head names the first of those.
	price, cost, head := make([]float64, states), make([]float64, states), make([]int, states)
	var parts []Part
	var state int
	var split func(k, taken int)
	split = func(k, taken int) {
		if k == len(parts) {
			if c := price[taken] + cost[state-taken]; c < cost[state] {
				cost[state], head[state] = c, taken
			}
			return
		}
		for n := parts[k].Count; n > 0 || (n == 0 && k > 0); n-- {
			split(k+1, taken+n*stride[parts[k].Item])
		}
	}
	for state = 1; state < states; state++ {
		parts = partsOf(state, parts[:0])
		price[state], cost[state] = math.Inf(1), math.Inf(1)
		if o := s.cheapest(parts, math.Inf(1)); o >= 0 {
			price[state] = s.offers[o].Price
		}
		split(0, 0)
	}
	if math.IsInf(cost[states-1], 1) {
		return nil, false
	}
	var nodes []Node
	var prices []float64
	for state = states - 1; state > 0; state -= head[state] {
		nodes, prices = append(nodes, Node{Parts: partsOf(head[state], nil)}), append(prices, price[head[state]])
	}
	defer s.reset(nil)
	for k := range nodes {
		if nodes[k].Offer = s.cheapest(nodes[k].Parts, prices[k]*(1+tolerance)); nodes[k].Offer < 0 {
			return nil, false
		}
		s.buy(nodes[k], 1)
	}
	return nodes, true
}
