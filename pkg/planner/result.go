package planner

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
)

// members lists the input's groups by class.
func (m *model) members() map[*class][]Share {
	return lo.SliceToMap(m.pending, func(c *class) (*class, []Share) { return c, slices.Clone(c.members) })
}

// plan deals the waiting groups to the attempt's places. Those that are left stay in a.waiting.
func (a *attempt) plan(waiting map[*class][]Share) Plan {
	var plan Plan
	a.waiting = waiting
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
	a.markCovered()
	plan.Claims, plan.Covered = a.claims(deal), a.credit
	plan.HourlyCost = lo.SumBy(plan.Claims, func(c Claim) float64 { return c.HourlyCost })
	if len(plan.Claims) > 0 {
		plan.FloorHourlyCost = min(a.floor(), plan.HourlyCost)
	}
	return plan
}

func (a *attempt) addUnplaced(plan *Plan) {
	var knots []*class
	for _, c := range a.pending {
		if len(a.waiting[c]) == 0 {
			continue
		}
		reason, tangled := c.unmodelled, true
		if reason == "" {
			reason, tangled = a.whyUnplaced(c)
		}
		if tangled {
			knots = append(knots, c)
		}
		for _, share := range a.waiting[c] {
			plan.Unplaced = append(plan.Unplaced, Unplaced{Share: share, Reason: reason})
		}
	}
	slices.SortFunc(plan.Unplaced, func(x, y Unplaced) int { return x.Group - y.Group })
	for _, c := range a.tiedTo(knots) {
		plan.Tangled = append(plan.Tangled, lo.Map(c.members, func(s Share, _ int) int { return s.Group })...)
	}
	slices.Sort(plan.Tangled)
}

// claims describes the bought nodes. deal appends the next n pods of a class.
func (a *attempt) claims(deal func(shares []Share, c *class, n int) []Share) []Claim {
	claims, labels := make([]Claim, len(a.nodes)), map[int]map[string]string{}
	crowd := a.crowding()
	for i, n := range a.nodes {
		// Where limits apply, each claim's alternatives take from what is left of them.
		if i > 0 && crowd == nil && a.nodes[i-1].covered == 0 && n.offering == a.nodes[i-1].offering && len(a.offerings[n.offering].uses) == 0 && slices.Equal(n.contents, a.nodes[i-1].contents) {
			claims[i] = claims[i-1]
		} else {
			claims[i] = a.claim(n, labels, crowd)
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
