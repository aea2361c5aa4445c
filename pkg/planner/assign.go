package planner

import (
	"cmp"
	"slices"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// attempt places one demand: first on free room and in topology domains, then on new nodes.
type attempt struct {
	*state
	// holes, if set, are the sites of the only nodes to use. Their room is then
	// packed together with the new nodes, which is tighter than filling it first.
	holes pack.Set
	// most caps the pods that a rung may take, after an earlier attempt found no nodes for more.
	most  map[*rung]int
	taken map[*rung]int
	// readers and writers count, for each tally, the classes in the demand that have a term on it and that it matches.
	readers, writers []int

	seats []seat
	lots  []*lot
	nodes []bought
	// left holds the pods that have no place yet.
	left []tenancy
	// waiting holds the groups that attempt.plan had no place for.
	waiting map[*class][]Share
	// overdrawn is set if the stand-ins that minValues needs could pass a NodePool's limit.
	overdrawn bool
	// credit is what commitments take off the new nodes' price, and forfeit what they took off that of the vacated ones.
	credit, forfeit float64
	// idle is the commitments before the new nodes. See markCovered.
	idle *cost.Statement
}

// seat is pods on one of the input's nodes.
type seat struct {
	node int
	rungCount
}

// lot is count equal units that wait for new nodes. A unit is one pod, or pods that must share a node.
type lot struct {
	unit    []rungCount
	count   int
	size    pack.Vector
	rules   pack.Rules
	allowed *pack.Set
	spread  *pack.Spread
	// from is the first offering that has not been tried.
	from  int
	tried bool
}

type rungCount struct {
	*rung
	count int
}

func newAttempt(s *state, demand []tenancy, holes pack.Set, most map[*rung]int) *attempt {
	a := &attempt{
		state: s.clone(), holes: holes, most: most, taken: map[*rung]int{}, left: slices.Clone(demand),
		readers: make([]int, len(s.tallies)), writers: make([]int, len(s.tallies)),
	}
	for _, d := range demand {
		for _, t := range d.class.terms {
			a.readers[t.tally.index]++
		}
		for _, t := range d.class.matches {
			a.writers[t.index]++
		}
	}
	return a
}

// hardestFirst orders a demand. Pods that others' terms count come before those that read the counts.
func hardestFirst(demand []tenancy) {
	wave := func(c *class) int {
		return lo.Max(lo.Map(c.terms, func(t term, _ int) int {
			switch {
			case t.self && len(t.tally.classes) == 1, t.kind == antiAffinity:
				return 0
			case t.kind == spread:
				return 1
			}
			return 2
		}))
	}
	for _, d := range demand {
		d.class.wave = wave(d.class)
	}
	slices.SortStableFunc(demand, func(a, b tenancy) int { return compareHardness(a.class, b.class) })
}

func compareHardness(x, y *class) int {
	return cmp.Or(cmp.Compare(y.priority, x.priority), x.wave-y.wave, slices.Compare(y.size[3:], x.size[3:]), cmp.Compare(y.bulk(), x.bulk()))
}

// bulk is a rough size in vCPUs, at the usual 4 GiB each.
func (c *class) bulk() float64 {
	return float64(c.size[cpuIndex])/1000 + float64(c.size[cpuIndex+1])/(4<<30)
}

// assign finds each pod free room or a lot. A class gives up preferences only
// when no other class can be placed, since that one might have met them.
func (a *attempt) assign() {
	for _, relax := range [...]bool{false, true} {
		for progress := true; progress; {
			progress = false
			for i := range a.left {
				d := &a.left[i]
				for level, r := range a.ladder(d.class) {
					if d.count == 0 || (level > 0 && !relax && len(d.class.terms) > 0) {
						break
					}
					n := d.count
					if most, ok := a.most[r]; ok {
						n = min(n, most-a.taken[r])
					}
					n = a.take(r, n)
					a.taken[r] += n
					d.count, progress = d.count-n, progress || n > 0
				}
			}
			a.left = slices.DeleteFunc(a.left, func(d tenancy) bool { return d.count == 0 })
		}
	}
}

// take places up to n pods of a rung and returns how many.
func (a *attempt) take(r *rung, n int) int {
	if n <= 0 {
		return 0
	}
	var nodes []int
	t, follows := r.follows()
	if a.holes == nil || follows {
		nodes = a.nodesFor(r)
	}
	if follows {
		return a.follow(r, t, nodes, n)
	}
	if tallies := a.entangled(r); len(tallies) > 0 {
		return a.distribute(r, tallies, nodes, n)
	}
	left := n - a.seatAll(r, nodes, n)
	if left == 0 || a.firstPlace(*r.allowed, r) < 0 {
		return n - left
	}
	a.addLot(r, r.allowed, left)
	a.countHosts(r, left)
	return n
}

// nodesFor lists the nodes that have room for a pod of a rung.
func (s *state) nodesFor(r *rung) (nodes []int) {
	for site := range r.allowed.Between(len(s.offerings), s.siteCount()) {
		if node := site - len(s.offerings); s.roomOn(r, node) > 0 {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// firstPlace returns the first offering of a set that could hold one pod, or else a hole that could, or -1.
func (a *attempt) firstPlace(set pack.Set, r *rung) int {
	first := a.cheapest(set, 0, r.size)
	for site := range a.holes.Between(0, lo.Ternary(first < 0, a.siteCount(), 0)) {
		if set.Has(site) && a.roomOn(r, site-len(a.offerings)) > 0 {
			return site
		}
	}
	return first
}

// countHosts records pods that wait for new nodes in no particular domain.
func (a *attempt) countHosts(r *rung, n int) {
	for _, t := range r.matches {
		if t.column == nil {
			*a.countsOf(t).total += n
		}
	}
}

// seatAll puts up to n pods on the nodes, in order, and returns how many.
func (a *attempt) seatAll(r *rung, nodes []int, n int) (seated int) {
	for _, node := range nodes {
		if k := min(n-seated, a.roomOn(r, node)); k > 0 {
			a.seat(r, node, k)
			seated += k
		}
	}
	return seated
}

func (a *attempt) seat(r *rung, node, n int) {
	a.occupy(r, node, n)
	a.seats = append(a.seats, seat{node, rungCount{r, n}})
}

func (a *attempt) addLot(r *rung, allowed *pack.Set, n int) *lot {
	l := &lot{unit: []rungCount{{r, 1}}, count: n, size: r.size, rules: r.rules, allowed: allowed}
	if n > 0 {
		a.lots = append(a.lots, l)
	}
	return l
}

// entangled returns the tallies, hostnames aside, for which it matters where a rung's pods go.
func (a *attempt) entangled(r *rung) (tallies []*tally) {
	for _, t := range r.held {
		if t.tally.column != nil {
			tallies = append(tallies, t.tally)
		}
	}
	for _, t := range r.matches {
		own := lo.CountBy(r.terms, func(term term) bool { return term.tally == t })
		if t.column != nil && (a.readers[t.index] > own || lo.Sum(a.countsOf(t).repelling) > 0) {
			tallies = append(tallies, t)
		}
	}
	if len(tallies) > 1 {
		return lo.Uniq(tallies)
	}
	return tallies
}
