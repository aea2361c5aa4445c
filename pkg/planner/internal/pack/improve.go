package pack

import "slices"

// How far repacking strays. Results change little when one of these is halved or doubled.
const (
	startingHeat = 0.5  // the loss accepted at first, as a share of a node's average waste
	itemNoise    = 0.05 // on each item's value
	resourceTilt = 0.2  // on the value of one resource
	offerNoise   = 0.3  // on each offer's score
	sameOffer    = 0.3  // the chance of refilling an offer that was just given back
)

// closeEnough is the waste, as a share of the cost, at which the search stops early.
const closeEnough = 0.003

// repacker is the scratch space of search.improve.
type repacker struct {
	chosen []int // positions of the nodes being repacked
	items  []int
	saved  []float64 // the items' values
	rest   []Part
	need   Vector
	fresh  []Node
	arena  []Part
}

// improve repacks a few nodes at a time until the work runs out. Early on it
// accepts slightly dearer results, to get out of local optima. The nodes must be bought.
func (s *search) improve(nodes []Node, until int) []Node {
	r := &repacker{need: make(Vector, len(s.demand))}
	nodes = slices.Clone(nodes)
	cost := s.cost(nodes)
	best, bestCost := []Node(nil), cost // nil while nodes is the best
	var waste float64
	for _, n := range nodes {
		waste += max(0, s.waste(n))
	}
	span, goodEnough := float64(until-s.work), cost-waste+max(closeEnough*cost, 1e-5)
	for s.work < until && bestCost > goodEnough {
		s.choose(r, nodes)
		var before float64
		for _, at := range r.chosen {
			before += s.offers[nodes[at].Offer].Price
			s.buy(nodes[at], -1)
		}
		heat := startingHeat * waste / float64(len(nodes)*max(1, len(nodes)/8)) * float64(until-s.work) / span
		after := s.repack(r, nodes, before*(1+tolerance)+heat*s.chance())
		if len(r.fresh) == 0 {
			for _, at := range r.chosen {
				s.buy(nodes[at], 1)
			}
			continue
		}
		cost += after - before
		if cost <= bestCost*(1+1e-12) {
			best, bestCost = nil, min(cost, bestCost)
		} else if best == nil {
			best = slices.Clone(nodes)
			s.work += 2 * len(nodes)
		}
		slices.Sort(r.chosen)
		for _, at := range slices.Backward(r.chosen) {
			nodes[at] = nodes[len(nodes)-1]
			nodes = nodes[:len(nodes)-1]
		}
		for _, n := range r.fresh {
			s.buy(n, 1)
			nodes = append(nodes, Node{n.Offer, slices.Clone(n.Parts)})
		}
	}
	if best == nil {
		return nodes
	}
	return best
}

// waste is how much more a node costs than its load is worth.
func (s *search) waste(n Node) float64 {
	waste := s.offers[n.Offer].Price
	for _, p := range n.Parts {
		waste -= s.items[p.Item].size.Worth(s.fluid) * float64(p.Count)
	}
	s.work += 2 * len(n.Parts)
	return waste
}

// choose picks a wasteful node and a few that could trade pods with it.
func (s *search) choose(r *repacker, nodes []Node) {
	first, most := 0, 0.0
	for try := range 1 + s.pick(min(1+len(nodes)/4, 12)) {
		at := s.pick(len(nodes))
		if waste := s.waste(nodes[at]); try == 0 || waste > most {
			first, most = at, waste
		}
	}
	r.chosen = append(r.chosen[:0], first)
	want := [...]int{1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 4, 4, 5, 7}[s.pick(16)]
	for try := 0; try < 3*want && len(r.chosen) < want; try++ {
		at := s.pick(len(nodes))
		if parts := nodes[at].Parts; !slices.Contains(r.chosen, at) &&
			(try%3 == 2 || s.items[parts[s.pick(len(parts))].Item].rides.Has(nodes[first].Offer)) {
			r.chosen = append(r.chosen, at)
		}
	}
}

// repack looks for nodes that hold the chosen nodes' pods for less than a
// budget. It leaves them in r.fresh, not yet bought, and returns their cost.
func (s *search) repack(r *repacker, nodes []Node, budget float64) float64 {
	r.items, r.saved, r.fresh, r.arena = r.items[:0], r.saved[:0], r.fresh[:0], r.arena[:0]
	clear(r.need)
	for _, at := range r.chosen {
		for _, p := range nodes[at].Parts {
			r.items = append(r.items, p.Item)
			r.need.Add(s.items[p.Item].size, p.Count)
		}
	}
	slices.Sort(r.items)
	r.items = slices.Compact(r.items)
	s.work += 40 + 8*len(r.items)
	s.shake(r)

	var spent float64
	var last Node // finishes the best result, after its first `whole` nodes
	whole := -1
	for len(r.fresh) <= len(r.chosen)+1 && spent+r.need.Worth(s.bound) < budget {
		r.rest = r.rest[:0]
		for _, i := range r.items {
			if s.left[i] > 0 {
				r.rest = append(r.rest, Part{i, s.left[i]})
			}
		}
		if len(r.rest) == 0 {
			break
		}
		if o := s.cheapest(r.rest, budget-spent); o >= 0 {
			last, whole, budget = Node{o, r.keep(r.rest)}, len(r.fresh), spent+s.offers[o].Price
		}
		seed := s.seed(r.rest)
		o := s.sample(r, seed, budget-spent)
		if k := len(r.fresh); k < len(r.chosen)-1 && s.chance() < sameOffer {
			o, seed = nodes[r.chosen[k+1]].Offer, -1
		}
		if o < 0 {
			break
		}
		parts := s.fill(o, r.items, seed)
		if len(parts) == 0 {
			break
		}
		n := s.shrunk(Node{o, r.keep(parts)})
		s.buy(n, 1)
		r.fresh, spent = append(r.fresh, n), spent+s.offers[n.Offer].Price
		for _, p := range n.Parts {
			r.need.Add(s.items[p.Item].size, -p.Count)
		}
	}
	for _, n := range r.fresh {
		s.buy(n, -1)
	}
	for k, i := range r.items {
		s.value[i] = r.saved[k]
	}
	if r.fresh = r.fresh[:max(whole, 0)]; whole >= 0 {
		r.fresh = append(r.fresh, last)
	}
	return budget
}

func (r *repacker) keep(parts []Part) []Part {
	r.arena = append(r.arena, parts...)
	return r.arena[len(r.arena)-len(parts):]
}

// shake varies the items' values, so that each attempt fills nodes differently.
func (s *search) shake(r *repacker) {
	noise, favoured, tilt := itemNoise*s.chance(), s.pick(len(s.prices)), resourceTilt*(2*s.chance()-1)
	other := s.pick(len(s.offers))
	for _, i := range r.items {
		it := &s.items[i]
		r.saved = append(r.saved, s.value[i])
		share := s.prices[favoured] * float64(it.size[favoured]) / it.size.Worth(s.prices)
		s.value[i] *= 1 + noise*s.chance() + tilt*share
		// Items that are confined should take the room before those that can go anywhere.
		if !it.rides.Has(other) || len(it.rules) > 0 {
			s.value[i] *= 1.3
		}
	}
}

// seed picks the item that the next node is bought for, favouring large ones.
func (s *search) seed(rest []Part) int {
	a, b := rest[s.pick(len(rest))].Item, rest[s.pick(len(rest))].Item
	if s.value[b] > s.value[a] {
		return b
	}
	return a
}

// sample picks at random among the offers that look good for what is left, or returns -1.
func (s *search) sample(r *repacker, seed int, budget float64) int {
	it := &s.items[seed]
	best, bestScore := -1, 0.0
	noise, need := offerNoise*s.chance()*s.chance(), r.need.Worth(s.bound)
	for o := range it.opens.Between(0, len(s.offers)) {
		offer := &s.offers[o]
		if offer.Price >= budget {
			break
		}
		if offer.prepaid && s.spent(o) {
			continue
		}
		s.work += 3
		var useful, saved float64
		for d, room := range offer.Room {
			amount := float64(min(room, r.need[d]))
			useful, saved = useful+amount*s.prices[d], saved+amount*s.bound[d]
		}
		if offer.Price+need-saved >= budget || !offer.Room.Holds(it.size) || (it.spread >= 0 && *s.domainLeft(it, o) == 0) {
			continue
		}
		if score := useful / offer.Price * (1 + noise*s.chance()); score > bestScore {
			best, bestScore = o, score
		}
	}
	return best
}
