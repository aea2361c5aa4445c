package pack

import (
	"math"
	"slices"
)

// Diversity limits how much lies in any one pool of offers. It only ever
// trades one pooled offer for another, and gives way before an item is left out.
type Diversity struct {
	// Held is the weight that each pool has already. Index 0 stands for no pool.
	Held []int64
	// Share is the most of all pools' weight that one may have, although it may always have Least.
	Share float64
	Least int64
}

// Kin is shared by items whose units should not all lie in one pool.
type Kin struct {
	// Beside is the pool of their fellows that have a place already, or zero if there are none.
	Beside int32
}

// Limit is the most that one pool may have of a total.
func (d *Diversity) Limit(total int64) int64 {
	return max(d.Least, int64(d.Share*float64(total)+1e-6))
}

// Excess is by how much the fullest pool is over the limit.
func (d *Diversity) Excess() int64 { return max(0, slices.Max(d.Held)-d.Limit(d.total())) }

// Depth is how many like pools a packing may need.
func (d *Diversity) Depth() int { return int(min(math.Ceil(1/d.Share-1e-6), 8)) + 1 }

func (d *Diversity) total() (sum int64) {
	for _, weight := range d.Held {
		sum += weight
	}
	return sum
}

// with returns the diversity after buying nodes.
func (d *Diversity) with(offers []Offer, nodes []Node) *Diversity {
	after := *d
	after.Held = slices.Clone(d.Held)
	for _, n := range nodes {
		after.Held[offers[n.Offer].Pool] += offers[n.Offer].Weight
	}
	return &after
}

// overfills reports whether nodes add to a pool that ends up over the limit.
func (p *Problem) overfills(nodes []Node) bool {
	after := p.Diversity.with(p.Offers, nodes)
	limit := after.Limit(after.total())
	return slices.ContainsFunc(nodes, func(n Node) bool { return p.Offers[n.Offer].Weight > 0 && after.Held[p.Offers[n.Offer].Pool] > limit })
}

// huddles reports whether nodes leave some kin in one pool.
func (p *Problem) huddles(nodes []Node) bool {
	type whereabouts struct {
		pool  int32
		units int
		apart bool
	}
	kin := map[*Kin]whereabouts{}
	for _, n := range nodes {
		for _, part := range n.Parts {
			if k := p.Items[part.Item].Kin; k != nil {
				w, seen := kin[k]
				if pool := p.Offers[n.Offer].Pool; !seen {
					w = whereabouts{pool: pool, apart: k.Beside != 0 && k.Beside != pool}
				} else {
					w.apart = w.apart || w.pool != pool
				}
				w.units += part.Count
				kin[k] = w
			}
		}
	}
	for k, w := range kin {
		if !w.apart && (w.units > 1 || k.Beside != 0) {
			return true
		}
	}
	return false
}

// diversify packs the contents of the pooled nodes again, within the limits. A quota for every pool
// from the start would leave no offer dominated, and could drive items out of the pools altogether.
func diversify(p *Problem, nodes []Node) []Node {
	var pooled, others []Node
	for _, n := range nodes {
		if p.Offers[n.Offer].Pool != 0 {
			pooled = append(pooled, n)
		} else {
			others = append(others, n)
		}
	}
	total := p.Diversity.with(p.Offers, pooled).total()
	if total <= p.Diversity.Least || !p.overfills(pooled) && !p.huddles(pooled) {
		return nodes
	}
	sub := p.after(others)
	sub.Prepaid = nil
	for i := range sub.Items {
		sub.Items[i].Count, sub.Items[i].Final = 0, true
	}
	for _, n := range pooled {
		for _, part := range n.Parts {
			sub.Items[part.Item].Count += part.Count
		}
	}
	// The limit depends on the total, which depends on the packing.
	best, limit := pooled, p.Diversity.Limit(total)
	for try := range 4 {
		found, strict, ok := sub.givingWay(limit, total)
		if ok && (strict || try == 0) {
			best = found
		}
		if !strict || !p.overfills(found) {
			break
		}
		limit = min(limit-1, p.Diversity.Limit(p.Diversity.with(p.Offers, found).total()))
	}
	return append(others, best...)
}

// after returns the problem that is left once nodes are bought.
func (p *Problem) after(nodes []Node) *Problem {
	left := *p
	left.Items, left.Quotas, left.Diversity = slices.Clone(p.Items), slices.Clone(p.Quotas), p.Diversity.with(p.Offers, nodes)
	spreads := map[*Spread]*Spread{}
	for i, it := range p.Items {
		if it.Spread != nil && spreads[it.Spread] == nil {
			spreads[it.Spread] = &Spread{Domain: it.Spread.Domain, Left: slices.Clone(it.Spread.Left)}
		}
		left.Items[i].Spread = spreads[it.Spread]
	}
	for _, n := range nodes {
		var pods int64
		for _, part := range n.Parts {
			it := &left.Items[part.Item]
			it.Count, pods = it.Count-part.Count, pods+it.Size[0]*int64(part.Count)
			if it.Spread != nil {
				it.Spread.Left[it.Spread.Domain[n.Offer]] -= part.Count
			}
		}
		for _, u := range p.Offers[n.Offer].Uses {
			left.Quotas[u.Quota] -= u.PerNode + u.PerPod*pods
		}
	}
	return &left
}

// givingWay packs within a limit. What that leaves out gets a higher limit each
// time, and in the end none, and is no longer kept from its kin. It is then not strict.
func (p *Problem) givingWay(limit, total int64) (nodes []Node, strict, ok bool) {
	kin := p.kinSpreads()
	for strict = true; ; strict = false {
		found := p.within(limit, kin)
		nodes, p = append(nodes, found...), p.after(found)
		for _, n := range found {
			for _, part := range n.Parts {
				if spread := kin[p.Items[part.Item].Kin]; spread != nil {
					spread.Left[p.Offers[n.Offer].Pool] -= part.Count
				}
			}
		}
		switch {
		case !slices.ContainsFunc(p.Items, func(it Item) bool { return it.Count > 0 }):
			return nodes, strict, true
		case limit < 2*total:
			limit += limit/4 + 1
		case kin != nil:
			kin = nil
		default:
			return nil, false, false
		}
	}
}

// kinSpreads allows each pool all but one of a kin's units.
func (p *Problem) kinSpreads() map[*Kin]*Spread {
	units, domain := map[*Kin]int{}, make([]int32, len(p.Offers))
	for o, offer := range p.Offers {
		domain[o] = offer.Pool
	}
	for _, it := range p.Items {
		if it.Kin != nil && it.Count > 0 {
			units[it.Kin] += it.Count
		}
	}
	spreads := map[*Kin]*Spread{}
	for k, n := range units {
		if k.Beside != 0 {
			spreads[k] = &Spread{Domain: domain, Left: slices.Repeat([]int{n}, len(p.Diversity.Held))}
			spreads[k].Left[k.Beside]--
		} else if n > 1 {
			spreads[k] = &Spread{Domain: domain, Left: slices.Repeat([]int{n - 1}, len(p.Diversity.Held))}
		}
	}
	return spreads
}

// within packs onto the pooled offers that have few betters, with a quota for each of their pools.
func (p *Problem) within(limit int64, kin map[*Kin]*Spread) []Node {
	q, open := *p, NewSet(len(p.Offers))
	for o, offer := range p.Offers {
		if offer.Weight == 0 || p.Diversity.Held[offer.Pool]+offer.Weight <= limit {
			open.Add(o)
		}
	}
	var source []int
	q.Items, q.Offers, q.Quotas = nil, slices.Clone(p.Offers), slices.Clone(p.Quotas)
	for i, it := range p.Items {
		if it.Count > 0 {
			q.Items, source = append(q.Items, it), append(source, i)
		}
	}
	q.confine(open)
	kept, quotas := NewSet(len(p.Offers)), map[int32]int{}
	// The offers of no pool serve only to rule out pooled ones that are dearer still.
	for o := range Useful(&q, p.Diversity.Depth()).Between(0, len(q.Offers)) {
		offer := &q.Offers[o]
		if offer.Pool != 0 {
			kept.Add(o)
		}
		if offer.Weight > 0 {
			if _, ok := quotas[offer.Pool]; !ok {
				quotas[offer.Pool], q.Quotas = len(q.Quotas), append(q.Quotas, limit-p.Diversity.Held[offer.Pool])
			}
			offer.Uses = append(slices.Clip(offer.Uses), Use{Quota: quotas[offer.Pool], PerNode: offer.Weight})
		}
	}
	q.confine(kept)
	for i, it := range q.Items {
		if kin[it.Kin] != nil {
			q.Items[i].Spread = kin[it.Kin]
		}
	}
	original := func(parts []Part) []Part {
		parts = slices.Clone(parts)
		for k := range parts {
			parts[k].Item = source[parts[k].Item]
		}
		return parts
	}
	q.Accept = func(offer int, parts []Part, load Vector) bool { return p.Accept(offer, original(parts), load) }
	nodes := cheapestNodes(&q)
	for i := range nodes {
		nodes[i].Parts = original(nodes[i].Parts)
	}
	return nodes
}

// confine keeps the items to a set of offers.
func (p *Problem) confine(offers Set) {
	confined := map[*Set]*Set{}
	for i := range p.Items {
		for _, set := range [...]**Set{&p.Items[i].Rides, &p.Items[i].Opens} {
			if confined[*set] == nil {
				confined[*set] = new((*set).Clone().Keep(offers))
			}
			*set = confined[*set]
		}
	}
}
