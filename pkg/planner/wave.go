package planner

import (
	"slices"

	"github.com/samber/lo"
)

// Route is where one pod of a move is to go. Its group has a Count of 1.
type Route struct {
	// From indexes Input.Nodes and Pod that node's pods.
	From, Pod int
	// To is the planned node, or -1 if there is none.
	To int
	// Move tells the routes of different moves apart. Within one, equal pods may swap targets.
	Move int
	// Due pods may be evicted now. The others only keep their room.
	Due bool
	// Forced pods go even if the scheduler may leave them pending until others have gone too.
	Forced bool
}

// Wave is the next evictions of the moves under way.
type Wave struct {
	// Routes are the input's, with new targets where needed. To is -1 for a pod that no longer fits anywhere.
	Routes []Route
	// Evict indexes Routes.
	Evict []int
	// Rivals are the nodes that could draw the evicted pods' successors away from
	// their target. There are none if there are too many for steering to work.
	Rivals []int
}

// maxRivals is where kube-scheduler starts to score only a sample of the nodes, which may miss the target.
const maxRivals = 100

// trip is one pod on its way between two sites.
type trip struct {
	*rung
	from, to int
	move     int
	done     bool
}

// NextWave checks that the moves' pods still fit and picks those to evict next:
// the hardest pod that is due, and all others that can go to the same node with it.
// Sources must be Closed. spend is asked once about each pod that could be evicted, and may refuse.
func NextWave(in Input, routes []Route, spend func(route int) bool) (Wave, error) {
	in.Groups, in.Pools = nil, nil // the scheduler sees only the nodes
	m, err := compile(&in, false)
	if err != nil {
		return Wave{}, err
	}
	now := newState(m)
	trips, order := make([]trip, len(routes)), lo.Range(len(routes))
	for i, r := range routes {
		trips[i] = trip{rung: m.lastRung(m.residents[r.From][r.Pod].class), from: m.nodeSite(r.From), to: lo.Ternary(r.To < 0, -1, m.nodeSite(r.To)), move: r.Move}
	}
	slices.SortStableFunc(order, func(a, b int) int { return compareHardness(trips[a].class, trips[b].class) })
	spare := now.reserve(trips, order)

	var wave Wave
	target, steered := -1, true
	rivals := map[*rung][]int{}
	// Only if no pod can go as planned is another target, or force, tried on a second pass.
	refused := false
	for k, i := range slices.Concat(order, order) {
		t, lastResort := &trips[i], k >= len(order)
		if k == len(order) && (len(wave.Evict) > 0 || refused) {
			break
		}
		if !routes[i].Due || t.to < 0 {
			continue
		}
		if _, ok := rivals[t.rung]; !ok {
			rivals[t.rung] = now.nodesFor(t.rung)
		}
		if len(wave.Evict) == 0 {
			steered = len(rivals[t.rung]) <= maxRivals
		}
		// Unsteered, pods land anywhere, so the large ones go while there is most room.
		if !steered && len(wave.Evict) > 0 && t.bulk() < trips[wave.Evict[0]].bulk()/2 {
			continue
		}
		wanted := func(site int) bool { return !steered || target < 0 || site == target }
		if !now.depart(trips, i, wanted) && (!lastResort || (!now.divert(spare, t) && !routes[i].Forced) || !wanted(t.to)) {
			continue
		}
		if !spend(i) {
			refused = true
			continue
		}
		now.travel(t)
		target, wave.Evict = t.to, append(wave.Evict, i)
		if steered {
			wave.Rivals, rivals[t.rung] = append(wave.Rivals, rivals[t.rung]...), nil
		}
	}
	wave.Rivals = lo.Without(lo.Uniq(wave.Rivals), target-len(m.offerings))
	wave.Routes = lo.Map(routes, func(r Route, i int) Route {
		r.To = max(-1, trips[i].to-len(m.offerings))
		return r
	})
	return wave, nil
}

// reserve returns the state with every trip's room taken. A trip that no longer fits its target gets another, or none.
func (s *state) reserve(trips []trip, order []int) *state {
	spare := s.clone()
	for _, i := range order {
		t := &trips[i]
		if node := t.to - len(s.offerings); t.to >= 0 && t.allowed.Has(t.to) && spare.roomOn(t.rung, node) > 0 {
			spare.fill(t.rung, node, 1)
		} else {
			t.to = -1
		}
	}
	for _, i := range order {
		if trips[i].to < 0 {
			s.divert(spare, &trips[i])
		}
	}
	return spare
}

// divert gives a trip a target in spare room where it could start now, if there is one.
func (s *state) divert(spare *state, t *trip) bool {
	node, ok := lo.Find(spare.nodesFor(t.rung), func(node int) bool {
		term, follows := t.follows()
		return s.allows(nil, t, s.nodeSite(node)) && (!follows || s.host(node).Count(term.tally.index) > 0)
	})
	if ok {
		spare.fill(t.rung, node, 1)
		t.to = s.nodeSite(node)
	}
	return ok
}

// allows reports whether the scheduler would put a trip's pod at a site if it were evicted now.
func (s *state) allows(trips []trip, t *trip, site int) bool {
	if len(t.held)+len(t.matches) == 0 {
		return true
	}
	s.count(t.class, t.from, -1)
	defer s.count(t.class, t.from, 1)
	if term, ok := t.follows(); ok && *s.countsOf(term.tally).total > 0 {
		arrived := site >= len(s.offerings) && s.host(site-len(s.offerings)).Count(term.tally.index) > 0
		if !arrived && !slices.ContainsFunc(trips, func(o trip) bool { return o.done && o.to == site && slices.Contains(o.matches, term.tally) }) {
			return false
		}
	}
	return s.objector(t.rung, s.domains(t.rung), site) < 0
}

// depart readies a trip to leave now for a wanted site, swapping targets with an equal pod if need be.
func (s *state) depart(trips []trip, i int, wanted func(site int) bool) bool {
	t := &trips[i]
	if wanted(t.to) && s.allows(trips, t, t.to) {
		return true
	}
	refused := t.to
	for j := range trips {
		if o := &trips[j]; o.rung == t.rung && o.move == t.move && !o.done && o.to >= 0 && o.to != refused && wanted(o.to) {
			if s.allows(trips, t, o.to) {
				t.to, o.to = o.to, t.to
				return true
			}
			refused = o.to
		}
	}
	return false
}

func (s *state) travel(t *trip) {
	s.count(t.class, t.from, -1)
	s.count(t.class, t.to, 1)
	t.done = true
}

// rehearse plays a move through one pod at a time, a source after another, and returns a pod that gets stuck, if any.
func (mv *mover) rehearse(sources []Source, a *attempt) *class {
	targets := map[*class][]int{}
	add := func(r *rung, site, n int) {
		if len(r.terms)+len(r.matches) > 0 {
			targets[r.class] = append(targets[r.class], slices.Repeat([]int{site}, n)...)
		}
	}
	for _, seat := range a.seats {
		add(seat.rung, mv.nodeSite(seat.node), seat.count)
	}
	for _, n := range a.nodes {
		for _, c := range n.contents {
			for _, part := range c.lot.unit {
				add(part.rung, n.offering, part.count*c.count)
			}
		}
	}
	if len(targets) == 0 {
		return nil
	}
	var trips []trip
	for _, source := range sources {
		for _, t := range mv.residents[source.Node] {
			for range min(t.count, len(targets[t.class])) {
				trips = append(trips, trip{rung: mv.lastRung(t.class), from: mv.nodeSite(source.Node), to: targets[t.class][0]})
				targets[t.class] = targets[t.class][1:]
			}
		}
	}
	s, anywhere := mv.clone(), func(int) bool { return true }
	for _, source := range sources {
		waiting := func(t trip) bool { return t.from == mv.nodeSite(source.Node) && !t.done }
		for progress := true; progress; {
			progress = false
			for i := range trips {
				if waiting(trips[i]) && s.depart(trips, i, anywhere) {
					s.travel(&trips[i])
					progress = true
				}
			}
		}
		if stuck, ok := lo.Find(trips, waiting); ok {
			return stuck.class
		}
	}
	return nil
}
