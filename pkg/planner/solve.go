package planner

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
)

// Solve plans the input's pods onto free room and new nodes, at the least cost
// that it finds within a bounded amount of work. Pods that [Unmodelled] names
// come back unplaced. The only errors are bad NodePool annotations.
func Solve(in Input) (Plan, error) {
	m, err := compile(&in)
	if err != nil {
		return Plan{}, err
	}
	m.markUnmodelled()
	var demand []tenancy
	for _, c := range m.pending {
		if c.unmodelled == "" {
			demand = append(demand, tenancy{c, c.count})
		}
	}
	return newState(m).place(demand, workFor(demand)).plan(), nil
}

var Base, PerPod = 1_000_000, 1500

// workFor is the search budget, in steps. It grows with the pods, as the money at stake does.
func workFor(demand []tenancy) int {
	return Base + PerPod*min(lo.SumBy(demand, func(d tenancy) int { return d.count }), 50_000)
}

// place returns an attempt in which every pod that has a lot also has a node.
//
// Domains are chosen before nodes are bought. If a quota then has no room for
// some pods, the spread of the others may be broken, and a preference may have to
// give way. So those rungs are capped at what they got, and all is done again.
func (s *state) place(demand []tenancy, work int) *attempt {
	hardestFirst(demand)
	most := map[*rung]int{}
	for round := 0; ; round++ {
		a := newAttempt(s, demand, most)
		a.assign()
		a.buy(work / (1 + round*round))
		short, again := map[*rung]int{}, false
		for _, l := range a.lots {
			for _, part := range l.unit {
				if l.count > 0 {
					short[part.rung] += l.count * part.count
					again = again || part.rung != lo.LastOrEmpty(part.ladder) || len(l.unit) > 1 || len(a.entangled(part.rung)) > 0
				}
			}
		}
		for r, n := range short {
			// Cutting deeper each time bounds the rounds.
			most[r] = max(0, a.taken[r]-n<<min(max(0, round-12), 30))
		}
		if !again {
			return a
		}
	}
}

// plan turns an attempt on the input's groups into a Plan.
func (a *attempt) plan() Plan {
	var plan Plan
	waiting := map[*class][]Share{}
	for _, c := range a.pending {
		waiting[c] = slices.Clone(c.members)
	}
	deal := func(shares []Share, c *class, n int) []Share {
		for n > 0 {
			next := &waiting[c][0]
			k := min(n, next.Count)
			shares = append(shares, Share{next.Group, k})
			if n, next.Count = n-k, next.Count-k; next.Count == 0 {
				waiting[c] = waiting[c][1:]
			}
		}
		return shares
	}
	slices.SortStableFunc(a.seats, func(x, y seat) int { return x.node - y.node })
	for i, s := range a.seats {
		if i == 0 || s.node != a.seats[i-1].node {
			plan.Placements = append(plan.Placements, Placement{Node: s.node})
		}
		last := &plan.Placements[len(plan.Placements)-1]
		last.Pods = deal(last.Pods, s.class, s.count)
	}
	for i := range plan.Placements {
		plan.Placements[i].Pods = merged(plan.Placements[i].Pods)
	}
	plan.Claims = a.claims(deal)
	plan.HourlyCost = lo.SumBy(plan.Claims, func(c Claim) float64 { return c.HourlyCost })
	if len(plan.Claims) > 0 {
		plan.FloorHourlyCost = min(a.floor(), plan.HourlyCost)
	}
	for _, c := range a.pending {
		if len(waiting[c]) == 0 {
			continue
		}
		reason, tangled := c.unmodelled, true
		if reason == "" {
			reason, tangled = a.whyUnplaced(c)
		}
		for _, share := range waiting[c] {
			plan.Unplaced = append(plan.Unplaced, Unplaced{Share: share, Reason: reason, Tangled: tangled})
		}
	}
	slices.SortFunc(plan.Unplaced, func(x, y Unplaced) int { return x.Group - y.Group })
	return plan
}

// claims describes the bought nodes. deal appends the next n pods of a class.
func (a *attempt) claims(deal func(shares []Share, c *class, n int) []Share) []Claim {
	claims, labels := make([]Claim, len(a.nodes)), map[int]map[string]string{}
	for i, n := range a.nodes {
		// Where limits apply, each claim's alternatives take from what is left of them.
		if i > 0 && n.offering == a.nodes[i-1].offering && len(a.offerings[n.offering].uses) == 0 && slices.Equal(n.contents, a.nodes[i-1].contents) {
			claims[i] = claims[i-1]
		} else {
			claims[i] = a.claim(n, labels)
		}
		var shares []Share
		for _, c := range n.contents {
			for _, part := range c.lot.unit {
				shares = deal(shares, part.class, part.count*c.count)
			}
		}
		claims[i].Pods = merged(shares)
	}
	return claims
}

// merged sorts shares and adds up those of one group.
func merged(shares []Share) []Share {
	slices.SortFunc(shares, func(x, y Share) int { return cmp.Compare(x.Group, y.Group) })
	kept := shares[:0]
	for _, s := range shares {
		if n := len(kept); n > 0 && kept[n-1].Group == s.Group {
			kept[n-1].Count += s.Count
		} else {
			kept = append(kept, s)
		}
	}
	return kept
}
