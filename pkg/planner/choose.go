package planner

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// closerLook is the work spent on packing a promising set of sources.
const closerLook = 200_000

// choose returns the best set of sources that it finds in a neighbourhood: the
// best of each alone and of each head of the list, improved one change at a time.
func (mv *mover) choose(near []Source) (best option) {
	most := lo.Ternary(mv.round.Rolling, MaxSources, mv.round.Slots)
	tried := map[string]bool{}
	var lead option // has the most gain, whether or not it may be made
	try := func(sources []Source) (o option) {
		slices.SortFunc(sources, func(a, b Source) int { return slices.Index(near, a) - slices.Index(near, b) })
		if key := fmt.Sprint(lo.Map(sources, func(s Source, _ int) int { return s.Node })); len(sources) > 0 && len(sources) <= most && !tried[key] {
			tried[key] = true
			// A node is tried alone even so, to learn why it stays, unless that would have to be done again and again.
			if hope := mv.hope(sources); hope <= max(0, best.gain) && (len(sources) > 1 || mv.in.Churning && hope <= 0) {
				return option{verdict: verdict{against: Stay{SavesTooLittle, "no packing of its pods could pay for moving them"}}}
			}
			o = mv.try(sources, 0)
			// A closer look can only pack the new nodes better, so it is worth taking only if a perfect packing would win.
			if o.attempt != nil && len(o.attempt.nodes) > 0 && o.against.Reason != NoPlace && !mv.round.Forced {
				if hope := (option{sources, o.attempt, mv.judge(o.attempt, o.attempt.hopedCost(), sources)}); hope.beats(best) {
					if closer := mv.try(sources, mv.effort(closerLook)); closer.attempt != nil && closer.against.Reason != NoPlace && closer.gain > o.gain {
						o = closer
					}
				}
			}
			if o.beats(best) {
				best = o
			}
			if o.attempt != nil && o.against.Reason != NoPlace && (lead.attempt == nil || o.gain > lead.gain+1e-9) {
				lead = o
			}
		}
		return o
	}
	movable := lo.Filter(near, func(s Source, _ int) bool {
		alone := try([]Source{s}).against
		mv.stay(s.Node, cmp.Or(alone, Stay{NoSlot, "another move comes first"}))
		return alone.Reason != NoPlace && alone.Reason != NotModelled
	})
	if mv.round.Forced {
		// Nodes that are the last of their zone can go only together.
		if len(movable) < len(near) && len(near) <= most {
			if o := mv.try(near, 0); o.against.Reason == "" {
				return o
			}
		}
		// Otherwise as many as can, since that packs best.
		for k := min(most, len(movable)); k > 0; k-- {
			if o := mv.try(movable[:k], 0); o.against.Reason == "" {
				return o
			}
		}
		return option{}
	}
	for k := 2; k <= len(movable); k++ {
		// A node that was not tried alone may be one that cannot move.
		if why := try(slices.Clone(movable[:k])).against.Reason; mv.in.Churning && (why == NoPlace || why == NotModelled) {
			movable = lo.Filter(movable, func(s Source, i int) bool {
				return i >= k || !slices.Contains([]string{NoPlace, NotModelled}, mv.try([]Source{s}, 0).against.Reason)
			})
		}
	}
	for before := 0.0; lead.gain > before; {
		before = lead.gain
		current := lead.sources
		for _, s := range movable {
			try(lo.Ternary(slices.Contains(current, s), lo.Without(current, s), append(slices.Clone(current), s)))
		}
		// Exchanges are many, so they wait until nothing simpler helps, and for small clusters.
		for _, out := range lo.Ternary(lead.gain == before && len(mv.in.Nodes) <= 4*MaxSources, current, nil) {
			for _, in := range lo.Without(movable, current...) {
				try(append(lo.Without(current, out), in))
			}
		}
	}
	return best
}

// hopedCost is what a perfect packing of the new nodes would cost. Where commitments pay for
// some, the relaxation says little, and a closer look is taken to save a tenth of it at most.
func (a *attempt) hopedCost() float64 {
	if a.credit > 0 {
		return max(0, a.cost()-a.fluidCost()/10)
	}
	return a.fluidCost()
}

// try plans the sources' pods onto the other nodes and new ones. With no work it takes a quick look.
func (mv *mover) try(sources []Source, work int) option {
	o := mv.tryWith(sources, work, false)
	// Spreading over spot pools only adds cost, so it is left out of the many tries that fail without it.
	if !mv.limited || o.against.Reason != "" {
		return o
	}
	o = mv.tryWith(sources, work, true)
	if o.against.Reason == "" && !mv.round.Forced && o.attempt.limits().Excess() > mv.limits().Excess() && lo.SomeBy(sources, mv.isSpot) {
		o.against = Stay{Crowded, "one spot pool would then hold too much of the cluster"}
	}
	return o
}

func (mv *mover) tryWith(sources []Source, work int, diverse bool) option {
	o, demand := option{sources: sources}, mv.demandOf(sources)
	for _, d := range demand {
		if why := mv.unmodelled(d.class); why != "" {
			o.against = Stay{NotModelled, fmt.Sprintf("pod %s/%s cannot be planned: %s", d.class.Pod.Namespace, d.class.Pod.Name, why)}
			return o
		}
	}
	s := mv.clone()
	s.diverse = diverse
	for k, source := range sources {
		if s.vacate(source.Node, k < mv.round.Slots); mv.round.Forced {
			s.gone = append(s.gone, source.Node)
		}
	}
	o.attempt = s.place(demand, s.nodeSites(mv.holes(s, demand)), work)
	o.attempt.forfeit = mv.covered(nil) - s.covered(nil)
	if missing := o.attempt.missing(); len(missing) > 0 {
		pod := missing[0].class.Pod
		o.against = Stay{NoPlace, fmt.Sprintf("pod %s/%s has no other place", pod.Namespace, pod.Name)}
		if len(sources) == 1 && mv.round.Forced { // somebody will have to act on it
			why, _ := o.attempt.whyUnplaced(missing[0].class)
			o.against.Message += ": " + why
		}
		return o
	}
	if o.verdict = mv.judge(o.attempt, o.attempt.cost(), sources); o.against.Reason == "" && !mv.round.Forced {
		if pod := mv.rehearse(sources, o.attempt); pod != nil {
			o.against = Stay{NoPlace, fmt.Sprintf("pod %s/%s could not start elsewhere until others had moved too", pod.Pod.Namespace, pod.Pod.Name)}
		}
	}
	return o
}

// vacate takes a node's pods out of the counts and closes it. With refund, its NodePool's limits get its capacity back.
func (s *state) vacate(node int, refund bool) {
	s.closed.Add(node)
	s.vacated.Add(node)
	s.addCPUs(s.nodeSite(node), -vCPUs(s.in.Nodes[node].Capacity))
	for _, t := range s.residents[node] {
		s.count(t.class, s.nodeSite(node), -t.count)
	}
	for i, q := range s.quotas {
		if n := &s.in.Nodes[node]; refund && q.limit != "" && q.pool == n.Labels[karpv1.NodePoolLabelKey] {
			s.quotaLeft[i] += taken(q.limit, n.Capacity)
		}
	}
}

// holes picks the nodes to fill: those least worth emptying, until they have ample room. Scraps are passed over.
func (mv *mover) holes(s *state, demand []tenancy) []int {
	if len(mv.keepers) <= maxHoles {
		return s.holesFor(demand, mv.keepers)
	}
	need, smallest := make(pack.Vector, len(mv.resources)), slices.Repeat(pack.Vector{plenty}, len(mv.resources))
	for _, d := range demand {
		for k, amount := range d.class.size {
			smallest[k] = min(smallest[k], amount)
		}
		need.Add(d.class.size, d.count)
	}
	takes := s.takesSome(demand)
	var picked []int
	var total float64
	for _, span := range [...][2]float64{{2.0 / maxHoles, 2}, {0, 2.0 / maxHoles}} {
		for _, node := range mv.keepers {
			if !s.freeOn(node).Holds(smallest) {
				continue
			}
			share := 1.0
			for d, free := range s.freeOn(node)[:cpuIndex+2] {
				share = min(share, float64(free+1)/float64(need[d]+1))
			}
			if share >= span[0] && share < span[1] && takes(node) {
				if picked, total = append(picked, node), total+share; len(picked) == maxHoles || total >= 3 {
					return picked
				}
			}
		}
	}
	return picked
}
