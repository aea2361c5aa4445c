package planner

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// Rearrange finds moves that can all run at the same time, and says why each
// other source stays. Earlier rounds have first call on free room. in.Groups is not looked at.
func Rearrange(in Input, rounds []Round, rules MoveRules) ([]Move, map[int]Stay, error) {
	in.Groups = nil
	m, err := compile(&in, true)
	if err != nil {
		return nil, nil, err
	}
	m.frugal = true
	m.narrow()
	mv := &mover{state: newState(m), rules: rules, stays: map[int]Stay{}, shares: CoveredShares(in)}
	mv.urge, mv.overpaid = make([]float64, len(in.Nodes)), make([]float64, len(in.Nodes))
	mv.loads = make([]pack.Vector, len(in.Nodes))
	prices := lo.Map(rounds, func(round Round, _ int) []float64 { return mv.rank(round) })
	mv.keepers = lo.Range(len(in.Nodes))
	slices.SortStableFunc(mv.keepers, func(a, b int) int { return cmp.Compare(mv.urge[a], mv.urge[b]) })
	for i, round := range rounds {
		for _, move := range mv.moves {
			if rounds[move.Round].Budget == round.Budget {
				round.Slots, round.Rolling = round.Slots-len(move.Sources), false
			}
		}
		mv.round, mv.index, mv.prices, mv.lowest = round, i, prices[i], mv.lowestPrices(round)
		mv.run()
	}
	return mv.moves, mv.stays, nil
}

// mover holds the cluster as it will be after the moves found so far.
type mover struct {
	*state
	rules MoveRules
	round Round
	index int
	// prices value the resources in the round's NodePool.
	prices []float64
	// lowest are prices that no offering beats, or nil if some are paid for already. spare is all free room at those.
	lowest []float64
	spare  float64
	// loads is, for each source, the size of the pods that would move.
	loads []pack.Vector
	// urge is, for each node, the waste that emptying it would end for each dollar of disruption.
	urge []float64
	// overpaid is, for each source, how much more it costs than all its room would at the best prices.
	overpaid []float64
	// shares is as from CoveredShares.
	shares []float64
	// keepers holds all nodes, those least worth emptying first.
	keepers []int

	moves []Move
	stays map[int]Stay
}

// option is a set of sources, tried.
type option struct {
	sources []Source
	attempt *attempt
	verdict
}

func (o option) beats(other option) bool {
	return o.against.Reason == "" && (other.attempt == nil || o.gain > other.gain+1e-9)
}

// rank sets the sources' urges, from the prices of the relaxation on their own NodePool, and returns those.
func (mv *mover) rank(round Round) []float64 {
	if len(round.Sources) == 0 {
		return nil
	}
	for _, s := range round.Sources {
		mv.loads[s.Node] = make(pack.Vector, len(mv.resources))
		for _, t := range mv.demandOf([]Source{s}) {
			mv.loads[s.Node].Add(t.class.size, t.count)
		}
	}
	pool := mv.in.Nodes[round.Sources[0].Node].Labels[karpv1.NodePoolLabelKey]
	prices := mv.pricesFor(round, func(o *offering) bool { return o.pool.name == pool && o.capacityType != karpv1.CapacityTypeReserved })
	for _, s := range round.Sources {
		// Where commitments pay, a node costs what else its room could hold.
		waste, covered := s.HourlyCost-mv.loads[s.Node].Worth(prices), lo.NthOrEmpty(mv.shares, s.Node)
		mv.overpaid[s.Node] = waste - mv.freeOn(s.Node).Worth(prices)
		if covered > 0 {
			waste *= 1 - covered
			for d, price := range prices[:cpuIndex+2] {
				waste += covered * price * float64(mv.freeOn(s.Node)[d])
			}
		}
		mv.urge[s.Node] = max(waste, 1e-9) * s.packing().Hours() / (s.Disruption + 0.05*s.HourlyCost + 1e-9)
		if round.Forced {
			mv.closed.Add(s.Node) // it must not be given more pods
		}
	}
	return prices
}

// pricesFor solves the relaxation for the pods of a round's sources, on some of the offerings.
func (mv *mover) pricesFor(round Round, among func(*offering) bool) []float64 {
	total := make(pack.Vector, len(mv.resources))
	for _, s := range round.Sources {
		total.Add(mv.loads[s.Node], 1)
	}
	var offers pack.Frontier
	for i := range mv.offerings {
		if o := &mv.offerings[i]; among(o) && (len(mv.pools) > 1 || mv.useful.Has(i)) {
			offers.Add(o.price, o.room)
		}
	}
	return pack.Prices(offers, total)
}

func (mv *mover) lowestPrices(round Round) []float64 {
	if mv.ledger != nil || slices.ContainsFunc(mv.offerings, func(o offering) bool { return o.capacityType == karpv1.CapacityTypeReserved }) {
		return nil
	}
	return mv.pricesFor(round, func(*offering) bool { return true })
}

func (mv *mover) demandOf(sources []Source) (demand []tenancy) {
	at := map[*class]int{}
	for _, s := range sources {
		for _, t := range mv.residents[s.Node] {
			if !t.class.moves() {
				continue
			}
			if _, ok := at[t.class]; !ok {
				at[t.class], demand = len(demand), append(demand, tenancy{class: t.class})
			}
			demand[at[t.class]].count += t.count
		}
	}
	return demand
}

// run takes the round's sources a neighbourhood at a time, most wasteful first, until its slots are taken.
func (mv *mover) run() {
	queue := lo.Reject(mv.round.Sources, func(s Source, _ int) bool { return mv.stays[s.Node].Reason == Receiving || mv.vacated.Has(s.Node) })
	if !mv.round.Forced {
		slices.SortStableFunc(queue, func(a, b Source) int { return cmp.Compare(mv.urge[b.Node], mv.urge[a.Node]) })
	}
	for len(queue) > 0 && (mv.rules.Abort == nil || !mv.rules.Abort()) {
		if mv.round.Slots <= 0 {
			for _, s := range queue {
				mv.stay(s.Node, Stay{NoSlot, "the NodePool's disruption budget is taken by other moves"})
			}
			return
		}
		near := mv.neighbourhood(queue)
		mv.spare = lo.SumBy(mv.keepers, mv.spareOn)
		if best := mv.choose(near); best.attempt != nil {
			mv.commit(best)
			near = best.sources
		}
		queue = slices.DeleteFunc(queue, func(s Source) bool { return slices.Contains(near, s) || mv.stays[s.Node].Reason == Receiving })
	}
}

func (mv *mover) stay(node int, why Stay) {
	if known := mv.stays[node].Reason; known != Receiving && (known != NoSpot || why.Reason != NoSaving) {
		mv.stays[node] = why
	}
}

// neighbourhood returns the head of the queue and, since nodes with opposite
// shapes merge well, those of the rest with the most free CPU or memory for their size.
func (mv *mover) neighbourhood(queue []Source) []Source {
	if len(queue) <= MaxSources || mv.round.Forced {
		return slices.Clone(queue[:min(len(queue), MaxSources)])
	}
	near := slices.Clone(queue[:MaxSources-2])
	for _, d := range [...]int{cpuIndex, cpuIndex + 1} {
		best, most := Source{}, -1.0
		for _, s := range queue[MaxSources-2:] {
			if free := float64(mv.freeOn(s.Node)[d]) / max(s.HourlyCost, 1e-9); free > most && !slices.Contains(near, s) {
				best, most = s, free
			}
		}
		near = append(near, best)
	}
	return near
}

// commit packs the chosen sources with full effort and records the move.
func (mv *mover) commit(o option) {
	if len(o.attempt.nodes) > 0 {
		if better := mv.try(o.sources, mv.workFor(mv.demandOf(o.sources))); better.beats(o) {
			o = better
		}
	}
	a, move, waiting := o.attempt, Move{Round: mv.index, Forfeit: o.attempt.forfeit}, map[*class][]Share{}
	for _, s := range o.sources {
		move.Sources, move.Before = append(move.Sources, s.Node), move.Before+s.HourlyCost
		delete(mv.stays, s.Node)
		mv.vacate(s.Node, false)
		for i, t := range mv.residents[s.Node] {
			if t.class.moves() {
				waiting[t.class], move.Groups = append(waiting[t.class], Share{len(move.Groups), t.count}), append(move.Groups, mv.in.Nodes[s.Node].Pods[i])
			}
		}
	}
	move.Plan = a.plan(waiting)
	for _, seat := range a.seats {
		mv.occupy(seat.rung, seat.node, seat.count)
		mv.stays[seat.node] = Stay{Receiving, "it is about to receive the pods of another node"}
	}
	for _, n := range a.nodes {
		for _, c := range n.contents {
			for _, part := range c.lot.unit {
				mv.count(part.class, n.offering, part.count*c.count)
			}
		}
	}
	for node, host := range mv.changedHosts {
		mv.hosts[node] = host
	}
	clear(mv.changedHosts)
	mv.ordered = slices.Concat(mv.ordered, mv.usageOfBought(a.nodes))
	copy(mv.quotaLeft, a.quotaLeft)
	copy(mv.poolCPUs, a.poolCPUs)
	mv.moves, mv.round.Slots, mv.round.Rolling = append(mv.moves, move), mv.round.Slots-len(o.sources), false
}
