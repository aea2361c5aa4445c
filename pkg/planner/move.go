package planner

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// MaxSources is the most nodes that one move empties.
const MaxSources = 12

// markupNoise is how far a node's markup over the best prices shifts with the mix of demand.
const markupNoise = 0.03

// Source is a node that may be emptied.
type Source struct {
	// Node indexes Input.Nodes.
	Node int
	// HourlyCost is what removing the node saves, commitments aside.
	HourlyCost float64
	// Disruption is what evicting its pods costs, in dollars.
	Disruption float64
	// Horizon is how long a saving on this node can be expected to last.
	Horizon time.Duration
	// Packing, if set, bounds that for the part of a saving that comes from fuller nodes and not from lower prices.
	Packing time.Duration
}

func (s Source) packing() time.Duration { return min(cmp.Or(s.Packing, s.Horizon), s.Horizon) }

// Round asks for moves among some nodes of one NodePool.
type Round struct {
	Sources []Source
	// Forced sources must go, whatever it costs, in the order given.
	Forced bool
	// ToSpot wants the pods on spot nodes: all of them if the round is Forced, or else some.
	ToSpot bool
	// Slots is how many nodes may be drained at a time. Moves are found until they are taken.
	Slots int
	// Budget names the slots. What earlier rounds took under the same name is subtracted.
	Budget string
	// Rolling lets the first move have more sources than there are slots, to be drained in turn.
	Rolling bool
	// Veto, if set, gives a reason against a move that pays, or "".
	Veto func(sources []Source, saving float64) string
}

// MoveRules say when a move is worth making.
type MoveRules struct {
	// Overlap is how long old and new nodes both run, for each turn of draining.
	Overlap time.Duration
	// MinSaving is the least that a move with new nodes must save, as a share of its sources' cost.
	MinSaving float64
	// SpotToSpot allows spot nodes to be replaced by others, for at least MinSpotSaving.
	SpotToSpot    bool
	MinSpotSaving float64
	// Abort, if set, is asked between neighbourhoods. Once it is true the search ends, and its result is of no use.
	Abort func() bool
}

// Move empties some nodes onto free room and new nodes.
type Move struct {
	// Round indexes the rounds that were asked for, and Sources the input's nodes.
	Round   int
	Sources []int
	// Groups holds the pods that move. The Plan's shares refer to it, and nothing in it is unplaced.
	Groups []Group
	Plan
	// Before is what the sources cost, in dollars an hour, and Forfeit the part of that which commitments take off the bill.
	Before, Forfeit float64
}

// Stay is why a source is in no move.
type Stay struct {
	// Reason is stable, for tools. Message is for people.
	Reason, Message string
}

// Reasons to stay.
const (
	NoSaving       = "NoSaving"
	SavesTooLittle = "SavesTooLittle"
	NoPlace        = "NoPlace"
	NotModelled    = "NotModelled"
	Crowded        = "Crowded"
	NoSpot         = "NoSpot"
	NoSlot         = "Budget"
	Receiving      = "Receiving"
)

// verdict is what a possible move is worth.
type verdict struct {
	// gain is the saving over its horizon less the costs, in dollars.
	gain float64
	// against is empty if the move may be made.
	against Stay
}

func (m *model) isSpot(s Source) bool {
	return m.in.Nodes[s.Node].Labels[karpv1.CapacityTypeLabelKey] == karpv1.CapacityTypeSpot
}

// overpayment is how much more the sources cost than all their room would at their NodePool's best prices.
func (mv *mover) overpayment(sources []Source) float64 {
	return lo.SumBy(sources, func(s Source) float64 { return mv.overpaid[s.Node] })
}

// cheaper is the part of a saving that comes from prices: what the new nodes cost
// less than their room would at the sources' markup, and what commitments pay.
func (mv *mover) cheaper(a *attempt, sources []Source) float64 {
	list := listPrice(sources)
	markup := list/max(list-mv.overpayment(sources), 1e-9) - markupNoise
	return a.credit - a.forfeit + max(0, lo.SumBy(a.nodes, func(n bought) float64 {
		return a.offerings[n.offering].room.Worth(mv.prices)*markup - a.offerings[n.offering].price
	}))
}

func listPrice(sources []Source) float64 {
	return lo.SumBy(sources, func(s Source) float64 { return s.HourlyCost })
}

func disruption(sources []Source) float64 {
	return lo.SumBy(sources, func(s Source) float64 { return s.Disruption })
}

// lasts is the hours that a saving lasts, of which the part cheaper comes from prices. Each source's share lasts as long as that source's horizon.
func lasts(sources []Source, saving, cheaper float64) float64 {
	list := max(listPrice(sources), 1e-12)
	horizon := lo.SumBy(sources, func(s Source) float64 { return s.Horizon.Hours() * s.HourlyCost }) / list
	packing := lo.SumBy(sources, func(s Source) float64 { return s.packing().Hours() * s.HourlyCost }) / list
	if saving <= 0 {
		return horizon
	}
	return packing + (horizon-packing)*lo.Clamp(cheaper/saving, 0, 1)
}

// hope is the most that emptying the sources could gain, if their pods were a fluid.
func (mv *mover) hope(sources []Source) float64 {
	if mv.round.Forced || mv.lowest == nil {
		return math.Inf(1)
	}
	// The pods need new nodes for all that the others have no room for. The sources' own room is part of mv.spare.
	after := max(0, lo.SumBy(sources, func(s Source) float64 { return mv.loads[s.Node].Worth(mv.lowest) + mv.spareOn(s.Node) })-mv.spare)
	saving := listPrice(sources) - after
	// With another NodePool, all of it could come from prices.
	cheaper := lo.Ternary(len(mv.pools) > 1, saving, mv.overpayment(sources))
	return saving*lasts(sources, saving, cheaper) - after*mv.rules.Overlap.Hours() - disruption(sources)
}

// spareOn is the worth of a node's free room at the lowest prices.
func (mv *mover) spareOn(node int) float64 {
	return lo.Ternary(mv.closed.Has(node), 0, mv.freeOn(node).Worth(mv.lowest))
}

// judge weighs emptying the sources against the attempt's new nodes, which cost after.
func (mv *mover) judge(a *attempt, after float64, sources []Source) verdict {
	round, rules := mv.round, mv.rules
	before := listPrice(sources) - a.forfeit
	saving := before - after
	horizon := lasts(sources, saving, mv.cheaper(a, sources))
	turns := (len(sources) + round.Slots - 1) / max(round.Slots, 1)
	// The commitments that the sources use pay for nothing else until those are gone.
	costs := (after+min(a.credit, a.forfeit))*rules.Overlap.Hours()*float64(1+turns)/2 + disruption(sources)
	// A small new node is soon outgrown, so for as long as a packing lasts it saves no more than a grain would.
	costs += lo.SumBy(a.nodes, func(n bought) float64 { return a.shortfall(&a.offerings[n.offering]) }) * lasts(sources, 1, 0)
	v := verdict{gain: saving*horizon - costs}
	buysSpot := func(n bought) bool { return a.offerings[n.offering].capacityType == karpv1.CapacityTypeSpot }
	spotToSpot := lo.SomeBy(a.nodes, buysSpot) && lo.SomeBy(sources, a.isSpot)
	least := lo.Ternary(spotToSpot, max(rules.MinSaving, rules.MinSpotSaving), rules.MinSaving)
	switch {
	case round.ToSpot && round.Forced && !lo.EveryBy(a.nodes, buysSpot),
		round.ToSpot && !round.Forced && !lo.SomeBy(a.nodes, buysSpot) && !lo.SomeBy(a.seats, func(s seat) bool { return a.isSpot(Source{Node: s.node}) }):
		v.against = Stay{NoSpot, "no suitable spot pool can take its pods now"}
	case round.Forced:
	case saving <= 1e-9:
		v.against = Stay{NoSaving, "its pods cost no less anywhere else"}
	case spotToSpot && !rules.SpotToSpot:
		v.against = Stay{NoSaving, "only another spot node would be cheaper, and spot-to-spot consolidation is off"}
	case saving < least*before:
		v.against = Stay{SavesTooLittle, fmt.Sprintf("replacing it saves %.1f%%, and the minimum is %g%%", 100*saving/before, 100*least)}
	case v.gain <= 0:
		v.against = Stay{SavesTooLittle, fmt.Sprintf("moving its pods saves $%.3f over %.0f minutes and costs $%.3f", saving*horizon, 60*horizon, costs)}
	case round.Veto != nil:
		if why := round.Veto(sources, saving); why != "" {
			v.against = Stay{SavesTooLittle, why}
		}
	}
	return v
}
