package planner

import (
	"math"
	"slices"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// smallBatch is the millicores of the largest ordinary node.
const smallBatch = 192_000

// bought is a new node.
type bought struct {
	offering int
	contents []content
	load     pack.Vector
	// covered is the fraction of it that idle commitments pay for, out of rooms.
	covered float64
	rooms   []cost.Room
}

func (n bought) lots() []*lot {
	return lo.Map(n.contents, func(c content, _ int) *lot { return c.lot })
}

// content is some units of a lot on a node.
type content struct {
	lot   *lot
	count int
}

// buy packs the lots onto new nodes. Each lot tries one stage of offerings at a
// time, and moves on with what the quotas had no room for. What is left in the lots has no place.
func (a *attempt) buy(work int) {
	for {
		p, members := a.problem()
		if len(p.Items) == 0 {
			break
		}
		p.Work, p.Offers, p.Quotas = work, a.offers(), slices.Clone(a.quotaLeft)
		for site := range a.holes.Between(0, a.siteCount()) {
			node := site - len(a.offerings)
			p.Offers[site] = pack.Offer{Price: 1e-9, Room: a.freeOn(node), Host: a.host(node), Scarce: true, Uses: []pack.Use{{Quota: len(p.Quotas), PerNode: 1}}}
			p.Quotas = append(p.Quotas, 1)
			if a.limited {
				p.Offers[site].Pool = a.poolOf[site]
			}
		}
		if a.ledger != nil {
			a.prepay(p, a.settle(a.nodes))
		}
		if a.diverse {
			p.Diversity = a.limits()
		}
		for _, n := range pack.Solve(p) {
			a.record(n, members)
		}
	}
	if a.ledger != nil && len(a.nodes) > 0 {
		a.useRemainders()
		a.credit = a.covered(a.nodes) - a.covered(nil)
	}
}

// offers prices the offerings for the packing. The additions favour fewer nodes, but not one
// that would be a large part of the cluster. Unless demand churns, they only break ties.
// There is one for each site; those of nodes are filled in as they are used as holes.
func (m *model) offers() []pack.Offer {
	if m.priced != nil {
		return m.priced
	}
	cpu := int64(lo.SumBy(m.pending, func(c *class) float64 { return min(float64(c.size[cpuIndex]), 1e6) * float64(c.count) }))
	for _, n := range m.in.Nodes {
		cpu += n.Allocatable.Cpu().MilliValue()
	}
	large := max(cpu/lo.Ternary[int64](m.in.Churning, 8, 4), 32_000)
	offers := make([]pack.Offer, m.siteCount())
	for i := range m.offerings {
		o := &m.offerings[i]
		reserved := o.capacityType == karpv1.CapacityTypeReserved
		offers[i] = pack.Offer{Price: o.price + 1e-6, Room: o.room, Uses: o.uses, Scarce: reserved}
		if m.limited && m.poolOf[i] != 0 {
			offers[i].Pool, offers[i].Weight = m.poolOf[i], o.vCPUs
		}
		if times := float64(o.room[cpuIndex]) / float64(large); times > 1 {
			offers[i].Price += o.price * lo.Ternary(m.in.Churning, lumpiness*math.Log2(times), 1e-5*times)
		}
		if len(o.pool.minValues) > 0 && !reserved {
			offers[i].Check = 1 + 2*slices.Index(m.pools, o.pool) + lo.Ternary(o.capacityType == karpv1.CapacityTypeSpot, 1, 0)
		}
	}
	m.priced = offers
	return offers
}

// problem advances each unfinished lot to its next stage, and merges lots that the packing cannot tell apart.
func (a *attempt) problem() (*pack.Problem, [][]*lot) {
	p := &pack.Problem{}
	var members [][]*lot
	type reach struct {
		allowed *pack.Set
		stage   stage
	}
	type alike struct {
		reach
		size string
		rank int
		kin  *pack.Kin
	}
	sets, items, kin := map[reach][2]*pack.Set{}, map[alike]int{}, a.kin()
	priorities := lo.Uniq(lo.Map(a.lots, func(l *lot, _ int) int32 { return l.unit[0].priority }))
	slices.Sort(priorities)
	var k keyer
	// A pod may ride on a lighter NodePool's node that was bought for another, as in Karpenter. That
	// matters for small batches. In large ones it would only draw pods away from the heavier NodePool.
	small := lo.SumBy(a.lots, func(l *lot) int64 { return l.size[cpuIndex] * int64(l.count) }) <= smallBatch
	for _, l := range a.lots {
		if l.count == 0 {
			continue
		}
		next := stage{end: len(a.offerings)} // with no offering left, the holes get one try
		next.start = next.end
		if first := a.cheapest(*l.allowed, l.from, l.size); first >= 0 {
			next, _ = lo.Find(a.stages, func(s stage) bool { return first < s.end })
		} else if a.holes == nil || l.tried {
			continue
		}
		at := reach{l.allowed, next}
		l.from, l.tried = next.end, true
		if _, ok := sets[at]; !ok {
			sets[at] = [2]*pack.Set{a.launchable(l.allowed, 0, lo.Ternary(small, len(a.offerings), next.reach)), a.launchable(l.allowed, next.start, next.end)}
		}
		item := pack.Item{Size: l.size, Count: l.count, Rides: sets[at][0], Opens: sets[at][1], Rules: l.rules, Spread: l.spread, Kin: kin[l.unit[0].workload]}
		item.Rank, _ = slices.BinarySearch(priorities, l.unit[0].priority)
		item.Final = !l.allowed.Any(next.reach, len(a.offerings))
		if len(l.rules) == 0 && l.spread == nil {
			k.buffer = k.buffer[:0]
			for _, v := range l.size {
				k.number(v)
			}
			key := alike{at, string(k.buffer), item.Rank, item.Kin}
			if i, ok := items[key]; ok {
				p.Items[i].Count += l.count
				members[i] = append(members[i], l)
				continue
			}
			items[key] = len(p.Items)
		}
		p.Items, members = append(p.Items, item), append(members, []*lot{l})
	}
	p.Accept = func(offering int, parts []pack.Part, load pack.Vector) bool {
		return a.meetsMinValues(offering, lo.Map(parts, func(part pack.Part, _ int) *lot { return members[part.Item][0] }), load)
	}
	return p, members
}

// launchable returns a set's offerings from start to end that have room after DaemonSets and some quota left, and its holes.
func (a *attempt) launchable(set *pack.Set, start, end int) *pack.Set {
	kept := pack.NewSet(a.siteCount())
	if a.holes != nil {
		kept.Join(a.holes).Keep(*set)
	}
	candidates := *set
	if a.useful != nil {
		candidates = set.Clone().Keep(lo.Ternary(a.diverse, a.usefulSpot, a.useful))
	}
	for i := range candidates.Between(start, end) {
		if o := &a.offerings[i]; slices.Min(o.room) >= 0 && o.shortOf(a.quotaLeft, 1) < 0 {
			kept.Add(i)
		}
	}
	if a.holes != nil {
		return &kept // one of a kind
	}
	return a.intern(kept)
}

func (a *attempt) record(n pack.Node, members [][]*lot) {
	node := bought{offering: n.Offer, load: make(pack.Vector, len(a.resources))}
	for _, part := range n.Parts {
		for need := part.Count; need > 0; {
			l := members[part.Item][0]
			k := min(need, l.count)
			node.contents = append(node.contents, content{l, k})
			node.load.Add(l.size, k)
			if l.spread != nil {
				l.spread.Left[l.spread.Domain[n.Offer]] -= k
			}
			if need, l.count = need-k, l.count-k; l.count == 0 {
				members[part.Item] = members[part.Item][1:]
			}
		}
	}
	if hole := n.Offer - len(a.offerings); hole >= 0 {
		for _, c := range node.contents {
			for _, part := range c.lot.unit {
				a.fill(part.rung, hole, part.count*c.count) // its domain was counted with the lot
				a.seats = append(a.seats, seat{hole, rungCount{part.rung, part.count * c.count}})
			}
		}
		return
	}
	a.charge(node, 1)
	a.nodes = append(a.nodes, node)
}

// charge books a node against the quotas and its spot pool, or with -1 takes that back.
func (a *attempt) charge(n bought, sign int64) {
	for _, u := range a.offerings[n.offering].uses {
		a.quotaLeft[u.Quota] -= sign * (u.PerNode + u.PerPod*n.load[0])
	}
	a.addCPUs(n.offering, sign*a.offerings[n.offering].vCPUs)
}
