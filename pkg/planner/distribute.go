package planner

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// cell is offerings that lie in the same domain of every tally that a rung is entangled with.
type cell struct {
	sites *pack.Set
	// first is the offering that would be tried first for one pod. It stands for the cell.
	first int
	count int
}

// cellsOf splits a rung's offerings into the cells that can be launched, best first.
func (a *attempt) cellsOf(r *rung, tallies []*tally) (cells []cell) {
	key := fmt.Sprintf("%p", r.allowed)
	for _, t := range tallies {
		key += fmt.Sprintf("%p%p", t.column, t.counted)
	}
	sets, ok := a.cells[key]
	if !ok {
		alike := func(x, y int) bool {
			return !slices.ContainsFunc(tallies, func(t *tally) bool {
				return t.column.domain[x] != t.column.domain[y] || t.counted.Has(x) != t.counted.Has(y)
			})
		}
		var examples []int
		for site := range r.allowed.Between(0, a.siteCount()) {
			i := slices.IndexFunc(examples, func(e int) bool { return alike(e, site) })
			if i < 0 {
				i, examples, sets = len(sets), append(examples, site), append(sets, new(pack.NewSet(a.siteCount())))
			}
			sets[i].Add(site)
		}
		for i, set := range sets {
			sets[i] = a.intern(*set)
		}
		a.cells[key] = sets
	}
	for _, set := range sets {
		if first := a.firstPlace(*set, r); first >= 0 {
			cells = append(cells, cell{sites: set, first: first})
		}
	}
	slices.SortFunc(cells, func(x, y cell) int { return x.first - y.first })
	return cells
}

// distribute places up to n pods one at a time, each where its terms allow
// at that moment: on free room if possible, or else in a cell. It returns how many.
func (a *attempt) distribute(r *rung, tallies []*tally, nodes []int, n int) (placed int) {
	cells, domains := a.cellsOf(r, tallies), a.domains(r)
	balanced, companions := a.wishes(r, tallies)
	alone := len(tallies) == 1 && a.readers[tallies[0].index] == 1 && a.writers[tallies[0].index] == 1
	for placed < n {
		if i := slices.IndexFunc(nodes, func(node int) bool { return a.objector(r, domains, a.nodeSite(node)) < 0 }); i >= 0 {
			a.seat(r, nodes[i], 1)
			if placed++; a.roomOn(r, nodes[i]) == 0 {
				nodes = slices.Delete(nodes, i, i+1)
			}
			continue
		}
		if alone && len(nodes) == 0 {
			if alone = false; a.leaveOpen(r, cells, domains, n-placed) {
				a.countHosts(r, n-placed)
				placed = n
				break
			}
		}
		best, bestScore := -1, [3]int{}
		for i, c := range cells {
			if a.objector(r, domains, c.first) >= 0 {
				continue
			}
			// Even out the spreads; otherwise go where followers can come too, and stay together.
			score := [3]int{0, lo.CountBy(companions, func(sites pack.Set) bool { return !sites.Has(c.first) }), lo.Ternary(c.count > 0, 0, 1)}
			for _, t := range balanced {
				score[0] += a.countsOf(t).matched[t.column.domain[c.first]]
			}
			if best < 0 || slices.Compare(score[:], bestScore[:]) < 0 {
				best, bestScore = i, score
			}
		}
		if best < 0 {
			break
		}
		a.count(r.class, cells[best].first, 1)
		cells[best].count++
		placed++
	}
	for _, c := range cells {
		a.addLot(r, c.sites, c.count)
	}
	return placed
}

// wishes returns the tallies that some waiting class spreads over, and for each
// class that wants to be near the rung's pods or far from them, the sites that leave it a place.
func (a *attempt) wishes(r *rung, tallies []*tally) (balanced []*tally, companions []pack.Set) {
	for _, t := range r.held {
		if t.kind == spread && t.tally.column != nil {
			balanced = append(balanced, t.tally)
		}
	}
	if !slices.ContainsFunc(tallies, func(t *tally) bool { return a.readers[t.index] > 1 || a.writers[t.index] > 1 || len(r.held) == 0 }) {
		return balanced, nil
	}
	for _, d := range a.left {
		for _, t := range d.class.terms {
			if d.class == r.class || d.count == 0 || t.tally.column == nil || !slices.Contains(r.matches, t.tally) {
				continue
			}
			if t.kind == spread {
				balanced = append(balanced, t.tally)
				continue
			}
			column, last := t.tally.column, lo.LastOrEmpty(a.ladder(d.class))
			usable := make([]bool, len(column.values))
			for site := range last.allowed.Between(0, a.siteCount()) {
				usable[column.domain[site]] = true
			}
			sites := pack.NewSet(a.siteCount())
			for site, domain := range column.domain {
				if usable[domain] == (t.kind == affinity) {
					sites.Add(site)
				}
			}
			companions = append(companions, sites)
		}
	}
	return balanced, companions
}

// leaveOpen handles the usual case, a workload that spreads or repels only
// itself: it leaves the choice of domains to the packing, within limits that
// keep the term met. It does nothing and returns false unless all n pods fit so.
func (a *attempt) leaveOpen(r *rung, cells []cell, domains [][]int32, n int) bool {
	i := slices.IndexFunc(r.held, func(t term) bool { return t.tally.column != nil })
	if i < 0 || !r.held[i].self || r.held[i].kind == affinity {
		return false
	}
	t := r.held[i]
	c, column := a.countsOf(t.tally), t.tally.column
	launchable := make([]bool, len(column.values))
	for _, cell := range cells {
		launchable[column.domain[cell.first]] = true
	}
	if launchable[0] && t.kind == antiAffinity {
		return false
	}
	// Raise the emptiest domains to a level, until the skew above that level has room for all.
	level, skew := 0, 1
	if t.kind == spread {
		level, skew = least(t, c.matched, domains[i]), int(t.spread.MaxSkew)
	}
	limits := make([]int, len(column.values))
	for ; ; level++ {
		total := 0
		for d := 1; d < len(limits); d++ {
			if launchable[d] && c.repelling[d] == 0 {
				limits[d] = max(0, level+skew-c.matched[d])
			}
			total += limits[d]
		}
		if total >= n {
			break
		}
		if t.kind != spread || len(domains[i]) < int(lo.FromPtr(t.spread.MinDomains)) || total == 0 && !slices.Contains(launchable[1:], true) ||
			slices.ContainsFunc(domains[i], func(d int32) bool { return c.matched[d] <= level && (!launchable[d] || c.repelling[d] > 0) }) {
			return false
		}
	}
	open := pack.NewSet(a.siteCount())
	for k := range cells {
		d := column.domain[cells[k].first]
		pinned := min(n, limits[d], max(0, level-c.matched[d]))
		cells[k].count, limits[d], n = cells[k].count+pinned, limits[d]-pinned, n-pinned
		if d != 0 {
			open.Join(*cells[k].sites)
		}
	}
	if lo.Sum(limits) == n {
		for k := range cells {
			d := column.domain[cells[k].first]
			cells[k].count, limits[d] = cells[k].count+limits[d], 0
		}
		n = 0
	}
	a.addLot(r, a.intern(open), n).spread = &pack.Spread{Domain: column.domain, Left: limits}
	return true
}
