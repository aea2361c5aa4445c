package planner

import "slices"

// follow places up to n pods that need another pod on their host, and returns
// how many. On new nodes each is tied into one unit with a pod that it can follow.
func (a *attempt) follow(r *rung, t term, nodes []int, n int) (placed int) {
	if t.self && *a.countsOf(t.tally).total == 0 {
		// The first pod may go anywhere and all others must join it, so it needs the largest place.
		if i := slices.IndexFunc(nodes, func(node int) bool { return a.roomOn(r, node) >= n }); i >= 0 {
			a.seat(r, nodes[i], n)
			return n
		}
		switch {
		case a.cheapest(*r.allowed, 0, r.size) >= 0:
			a.addLot(r, r.allowed, 1)
			a.countHosts(r, 1)
		case len(nodes) > 0:
			a.seat(r, slices.MaxFunc(nodes, func(x, y int) int { return a.roomOn(r, x) - a.roomOn(r, y) }), 1)
		default:
			return 0
		}
		placed = 1
	}
	nodes = slices.DeleteFunc(nodes, func(node int) bool { return a.host(node).Count(t.tally.index) == 0 })
	placed += a.seatAll(r, nodes, n-placed)
	// One to each unit in turn, which keeps the units small and easy to pack.
	for progress := true; progress; {
		progress = false
		for _, l := range a.lots {
			if placed == n || l.rules.Count(t.tally.index) == 0 || l.rules.Allows(r.rules) == 0 {
				continue
			}
			joined := a.join(l, r)
			if a.cheapest(*joined.allowed, 0, joined.size) < 0 {
				continue
			}
			joined.count = min(l.count, n-placed)
			if l.count -= joined.count; l.count == 0 {
				*l = joined
			} else {
				a.lots = append(a.lots, &joined)
			}
			a.countHosts(r, joined.count)
			placed, progress = placed+joined.count, true
		}
	}
	return placed
}

// join returns a lot like l with one more pod in each unit.
func (a *attempt) join(l *lot, r *rung) lot {
	joined := lot{
		unit: slices.Clone(l.unit), size: slices.Clone(l.size), rules: slices.Clone(l.rules).With(r.rules, 1),
		allowed: a.intern(l.allowed.Clone().Keep(*r.allowed)), spread: l.spread,
	}
	joined.size.Add(r.size, 1)
	if last := &joined.unit[len(joined.unit)-1]; last.rung == r {
		last.count++
	} else {
		joined.unit = append(joined.unit, rungCount{r, 1})
	}
	return joined
}
