package planner

import (
	"slices"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// Solve plans the input's pods onto free room and new nodes, at the least cost
// that it finds within a bounded amount of work. Pods that [Unmodelled] names
// come back unplaced. The only errors are bad NodePool annotations.
func Solve(in Input) (Plan, error) {
	m, err := compile(&in, false)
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
	s, work := newState(m), m.workFor(demand)
	a := s.place(demand, nil, work)
	// Free room is filled first, class by class. If that falls short, a joint packing may do better.
	if len(a.seats) > 0 && len(a.nodes) > 0 && len(a.missing()) == 0 {
		if holes := s.holesFor(demand, lo.Range(len(in.Nodes))); len(holes) <= maxHoles {
			if b := s.place(demand, s.nodeSites(holes), work); len(b.missing()) == 0 && b.preferences() <= a.preferences() && b.cost() < a.cost() {
				a = b
			}
		}
	}
	plan := a.plan(m.members())
	if a.overdrawn {
		m.frugal = true
		a = s.place(demand, nil, work)
		plan = a.plan(m.members())
	}
	a.addUnplaced(&plan)
	return plan, nil
}

// workFor is the search budget, in steps. It grows with the pods, as the money at stake does.
func (m *model) workFor(demand []tenancy) int {
	return m.effort(900_000) + 900*min(lo.SumBy(demand, func(d tenancy) int { return d.count }), 50_000)
}

// place returns an attempt in which every pod that has a lot also has a node.
//
// Domains are chosen before nodes are bought. If a quota then has no room for
// some pods, the spread of the others may be broken, and a preference may have to
// give way. So those rungs are capped at what they got, and all is done again.
func (s *state) place(demand []tenancy, holes pack.Set, work int) *attempt {
	hardestFirst(demand)
	most := map[*rung]int{}
	for round := 0; ; round++ {
		a := newAttempt(s, demand, holes, most)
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

// missing returns the pods that have no place.
func (a *attempt) missing() []tenancy {
	missing := slices.Clone(a.left)
	for _, l := range a.lots {
		for _, part := range lo.Ternary(l.count > 0, l.unit, nil) {
			missing = append(missing, tenancy{part.class, part.count * l.count})
		}
	}
	return missing
}

// cost is that of the new nodes, as plans compare it.
func (a *attempt) cost() float64 {
	return lo.SumBy(a.nodes, func(n bought) float64 { return a.offerings[n.offering].price }) - a.credit
}

// preferences counts the steps down their ladders that pods took.
func (a *attempt) preferences() (steps int) {
	for r, n := range a.taken {
		steps += n * slices.Index(r.ladder, r)
	}
	return steps
}
