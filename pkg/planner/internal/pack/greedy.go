package pack

import (
	"cmp"
	"math"
	"slices"
)

// window is how many items one fill chooses from. It keeps the work linear in the number of items.
const window = 64

// estimate gives each item its first value: its resources at the prices of the
// relaxation, raised if it is confined to dearer offers. Large items get a
// little more, so that they go first and small ones are kept for the gaps.
func (s *search) estimate() {
	bargain := make([]float64, len(s.offers))
	order := make([]int, len(s.offers))
	for o, offer := range s.offers {
		order[o], bargain[o] = o, min(1, offer.Room.Worth(s.prices)/offer.Price)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(bargain[b], bargain[a]) })
	mean := s.demand.Worth(s.prices) / float64(s.demand[0])
	for i := range s.items {
		it := &s.items[i]
		s.value[i] = it.size.Worth(s.prices)
		s.value[i] *= math.Pow(s.value[i]/mean, 0.01)
		for _, o := range order {
			if it.opens.Has(o) && !s.offers[o].prepaid && s.offers[o].Room.Holds(it.size) {
				s.value[i] /= bargain[o]
				break
			}
		}
	}
}

// correct moves each item's value towards what it cost in a plan, so that items
// that ended up on wasteful nodes are served earlier next time.
func (s *search) correct(nodes []Node) {
	paid, units := make([]float64, len(s.items)), make([]float64, len(s.items))
	for _, n := range nodes {
		if s.offers[n.Offer].Scarce {
			continue
		}
		ratio := s.offers[n.Offer].Price / s.worth(n.Parts)
		for _, p := range n.Parts {
			paid[p.Item] += ratio * float64(p.Count)
			units[p.Item] += float64(p.Count)
		}
	}
	for i := range s.value {
		if units[i] > 0 {
			s.value[i] *= math.Pow(paid[i]/units[i], 0.7)
		}
	}
}

// queue orders the items for the window: those with the most value to place
// alternate with a random sample, which supplies every shape and size.
func (s *search) queue() []int {
	var hard []int
	for i, left := range s.left {
		if left > 0 {
			hard = append(hard, i)
		}
	}
	if len(hard) <= window {
		return hard
	}
	sample := slices.Clone(hard)
	for i := range sample {
		j := i + s.pick(len(sample)-i)
		sample[i], sample[j] = sample[j], sample[i]
	}
	urgency := make([]float64, len(s.items))
	for _, i := range hard {
		urgency[i] = s.value[i]
		if perNode := Host(nil).Allows(s.items[i].rules); perNode < s.left[i] {
			urgency[i] *= float64(s.left[i]) / float64(max(perNode, 1))
		}
	}
	slices.SortStableFunc(hard, func(a, b int) int { return cmp.Compare(urgency[b], urgency[a]) })
	queue, queued := make([]int, 0, len(hard)), NewSet(len(s.items))
	for k := range hard {
		for _, i := range [...]int{hard[k], sample[k]} {
			if !queued.Has(i) {
				queued.Add(i)
				queue = append(queue, i)
			}
		}
	}
	return queue
}

// construct packs what is left: it buys the node with the most value for its
// price as often as it can, then the next. Items that no quota has room for stay left.
func (s *search) construct(nodes []Node) []Node {
	queue := s.queue()
	var items []int
	hope := make([]float64, len(s.offers))
	for len(queue) > 0 {
		n := min(len(queue), window-len(items))
		items, queue = append(items, queue[:n]...), queue[n:]
		s.hopes(items, hope)
		for len(items) > 0 && (len(queue) == 0 || len(items) > window*3/4) {
			node, ok := s.bestNode(items, hope)
			if !ok {
				items = items[:0]
				break
			}
			for s.tryBuy(node) {
				nodes = append(nodes, node)
				s.work += 10 + 6*len(node.Parts)
			}
			items = slices.DeleteFunc(items, func(i int) bool { return s.left[i] == 0 })
		}
	}
	return nodes
}

// spent reports whether some quota has too little left for an offer.
func (s *search) spent(offer int) bool {
	return slices.ContainsFunc(s.offers[offer].Uses, func(u Use) bool { return u.PerNode > s.quotaLeft[u.Quota] })
}

// hopes sets an upper bound on each offer's value for its price.
func (s *search) hopes(items []int, hope []float64) {
	s.work += len(items) * len(s.offers)
	premium := make([]float64, len(items))
	for k, i := range items {
		premium[k] = s.value[i] / s.items[i].size.Worth(s.prices)
	}
	for o, offer := range s.offers {
		if hope[o] = 0; offer.prepaid && s.spent(o) {
			continue
		}
		var all, best float64
		for k, i := range items {
			if s.items[i].rides.Has(o) {
				all, best = all+s.value[i]*float64(s.left[i]), max(best, premium[k])
			}
		}
		hope[o] = min(all, best*offer.Room.Worth(s.prices)) / s.tolled(o)
	}
}

// bestNode fills offers in order of hope. An offer's best load only gets worse
// as items run out, so its last result is the bound for the next time.
func (s *search) bestNode(items []int, hope []float64) (Node, bool) {
	var best Node
	bestRatio, margin := 0.0, 1.001
	if s.toll > 0 {
		margin = 1 // items of lower rank then make only small differences
	}
	for {
		o := 0
		for i, h := range hope {
			if h > hope[o] {
				o = i
			}
		}
		s.work += len(hope) / 4
		if len(hope) == 0 || hope[o] <= bestRatio*margin {
			break
		}
		parts := s.fill(o, items, -1)
		if hope[o] = s.worth(parts) / s.tolled(o); hope[o] > bestRatio {
			best, bestRatio = Node{o, append(best.Parts[:0], parts...)}, hope[o]
		}
	}
	if bestRatio == 0 {
		return Node{}, false
	}
	return s.shrunk(best), true
}
