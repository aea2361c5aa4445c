package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

const (
	// overlap is how long old and new nodes are expected to both be billed.
	overlap = 3 * time.Minute
	// Nodes that change together settle within moments of each other. A search
	// waits for those that are due within gather, but not longer than patience.
	gather, patience = 20 * time.Second, time.Minute
	// rollingTime is how long a window must stay open for a move whose sources drain in turn.
	rollingTime = 30 * time.Minute
)

// ErrNotice, as the cause of its context's end, makes [Consolidate] give up and return it.
var ErrNotice = errors.New("a notice came during the search")

// Consolidation is what [Consolidate] decided.
type Consolidation struct {
	// Changes starts the moves. In a dry run it only reports them.
	Changes
	Moves []Move
	// Stays is by NodeClaim, for each that is in no move.
	Stays map[string]Stay
	// HourlyCost is that of all our nodes whose price is known.
	HourlyCost float64
	// Recall is for the next search's Cluster.
	Recall Recall
}

// Move describes a move for people.
type Move struct {
	ID, NodePool string
	Reason       Reason
	// Sources names the nodes to empty.
	Sources      []string
	Replacements []planner.Claim
	Pods         int
	// Before and After are in dollars an hour. They leave out what commitments pay, which for the sources is forfeit.
	Before, After float64
	forfeit       float64
}

func (m Move) String() string {
	onto := "free room"
	if len(m.Replacements) > 0 {
		onto += " and " + listed(lo.Map(m.Replacements, func(c planner.Claim, _ int) string { return c.InstanceType + " (" + c.CapacityType + ")" }))
	}
	return fmt.Sprintf("%s: move %d pod(s) from %s onto %s, taking $%.4f/h to $%.4f/h and saving $%.4f/h",
		m.Reason, m.Pods, listed(m.Sources), onto, m.Before, m.After, m.Before-m.After)
}

// search is one look for moves.
type search struct {
	*view
	Consolidation
	in      planner.Input
	members []*member // by node of in
	// started counts this search's sources by NodePool.
	started map[string]int
	// heldUp says why a node that is drifted or aged is only considered for a saving. That matters more than why none was found.
	heldUp map[*member]Stay
	// short is set if some offerings are left out, as refused or unsafe.
	short bool
}

// Consolidate looks at every node and starts the moves that are due or that pay.
// [Tend] carries them out. The context only bounds the time that Karpenter's scheduler may take.
func Consolidate(ctx context.Context, c *Cluster) (Consolidation, error) {
	s := &search{view: newView(c), started: map[string]int{}, heldUp: map[*member]Stay{}}
	s.Stays, s.Recall = map[string]Stay{}, c.LastSearch
	if err := s.seatPending(); err != nil {
		return Consolidation{}, err
	}
	s.in, s.members = s.input(nil)
	unsafe := s.memory().Unsafe(s.Now)
	open, blocked := s.unblocked(s.withoutBadAnnotations(s.in.Pools))
	safe, shunned := s.unshunned(open, unsafe)
	s.in.Pools, s.short = safe, blocked || shunned

	due := lo.SliceToMap(choices[:], func(r Reason) (Reason, map[string][]planner.Source) { return r, map[string][]planner.Source{} })
	for node, m := range s.members {
		s.in.Nodes[node].Closed = s.in.Nodes[node].Closed || !m.initialized() || m.hasPromise() ||
			(m.claim != nil && (m.drifted() || m.notice.Kind == notice.Maintenance || unsafe[m.offering()]))
		if m.claim == nil {
			continue
		}
		price, _, _ := s.hourlyCost(m)
		if s.HourlyCost += price; m.record != nil {
			continue
		}
		reason, why := s.classify(m)
		source, priced := s.source(m, node)
		if (reason == Underutilized || reason == ReverseFallback) && !priced {
			reason, why = "", Stay{Reason: NoPrice, Message: "its price is not known, or its NodePool is not ready"}
		}
		if reason == "" {
			s.Stays[m.claim.Name] = why
			continue
		}
		s.heldUp[m] = why
		due[reason][m.pool()] = append(due[reason][m.pool()], source)
		// There may be no spot node to go to, and that must not keep the node from being consolidated.
		if reason.toSpot() && priced {
			if why, _ := s.obstacle(m, s.nodePools[m.pool()], Underutilized); why.Reason == "" {
				due[Underutilized][m.pool()] = append(due[Underutilized][m.pool()], source)
			}
		}
	}
	// Room that has only just opened may be wanted again, so only nodes that must go may use it.
	for node, m := range lo.Ternary(lo.NoneBy(choices[:], func(r Reason) bool { return r.forced() && len(due[r]) > 0 }), s.members, nil) {
		if m.claim != nil && s.nodePools[m.pool()] != nil && (s.settledAt(m).After(s.Now) || s.awaitsRebound(m)) {
			s.in.Nodes[node].Closed = true
		}
	}
	s.removeEmpty(due[Empty])
	err := errors.Join(s.rearrange(ctx, due), s.evictSparse())
	s.explainCovered()
	s.keepShortfalls()
	s.orderScaleDowns()
	return s.Consolidation, err
}

// seatPending keeps the room that waiting pods and capacity buffers would take. Those that fit nowhere block nothing.
func (v *view) seatPending() error {
	if len(v.unpromised) == 0 {
		return nil
	}
	in, members := v.input(v.unpromised)
	in.Pools = nil
	plan, err := planner.Solve(in)
	for _, p := range plan.Placements {
		for _, share := range p.Pods {
			members[p.Node].promised = append(members[p.Node].promised, v.unpromised[share.Group])
		}
	}
	return err
}

// addSwings prices each offering at its recent high.
func (v *view) addSwings(premiums map[cost.Offering]float64) {
	for o := range v.Prices {
		if _, above := v.Prices.Swing(o); above > 0 {
			premiums[o] += above
		}
	}
}

// slots is how many more of a NodePool's nodes may be taken for a reason, and whether none is in a move.
func (s *search) slots(pool string, reason Reason) (slots int, idle bool) {
	b := s.budget(pool, reason)
	return b.allowed - b.taken - b.waiting - s.started[pool], b.moving+s.started[pool] == 0
}

func (s *search) stay(sources []planner.Source, why Stay) {
	for _, source := range sources {
		if m := s.members[source.Node]; !slices.ContainsFunc(s.Moves, func(mv Move) bool { return slices.Contains(mv.Sources, m.name()) }) {
			s.Stays[m.claim.Name] = cmp.Or(s.heldUp[m], why)
		}
	}
}

func budgetTaken(pool string, reason Reason) Stay {
	return Stay{Reason: planner.NoSlot, Message: fmt.Sprintf("the disruption budget of NodePool %s for %s nodes is taken", pool, reason.Budget())}
}

func (s *search) removeEmpty(due map[string][]planner.Source) {
	for _, pool := range slices.Sorted(maps.Keys(due)) {
		sources := due[pool]
		slices.SortStableFunc(sources, func(a, b planner.Source) int { return cmp.Compare(b.HourlyCost, a.HourlyCost) })
		slots, _ := s.slots(pool, Empty)
		for i, source := range sources {
			s.in.Nodes[source.Node].Closed = true
			if i < slots {
				s.start(Empty, planner.Move{Sources: []int{source.Node}})
			} else {
				s.stay(sources[i:i+1], budgetTaken(pool, Empty))
			}
		}
	}
}

// rearrange asks the planner for the moves that have pods.
func (s *search) rearrange(ctx context.Context, due map[Reason]map[string][]planner.Source) error {
	var rounds []planner.Round
	var reasons []Reason
	resting := s.resting()
	for _, reason := range choices[1:] {
		for _, pool := range slices.Sorted(maps.Keys(due[reason])) {
			round := planner.Round{Budget: pool, Sources: due[reason][pool], Forced: reason.forced(), ToSpot: reason.toSpot()}
			round.Slots, round.Rolling = s.slots(pool, reason)
			// Replacements for sources whose turn never comes would be launched for nothing.
			if _, closes, _ := s.Settings.Window(reason).Next(s.Now); closes.Sub(s.Now) < rollingTime {
				round.Rolling = false
			}
			slices.SortStableFunc(round.Sources, func(a, b planner.Source) int {
				return s.members[a.Node].claim.CreationTimestamp.Compare(s.members[b.Node].claim.CreationTimestamp.Time)
			})
			if s.nodePools[pool].Spec.Disruption.ConsolidationPolicy.IsBalanced() && reason == Underutilized {
				round.Veto = s.balanced(pool, s.members)
			}
			switch {
			case round.Slots <= 0:
				s.stay(round.Sources, budgetTaken(pool, reason))
			case reason == Underutilized && resting:
				s.rest(round.Sources)
			case reason == Underutilized && s.Churn.Packing == 0 && s.settling(pool, round.Sources):
				s.stay(round.Sources, Stay{Reason: Recent, Message: "other nodes of its NodePool are about to pass consolidateAfter"})
			default:
				rounds, reasons = append(rounds, round), append(reasons, reason)
			}
		}
	}
	if len(rounds) == 0 {
		return nil
	}
	moves, stays, err := s.ask(rounds, planner.MoveRules{
		Overlap: overlap, MinSaving: s.Settings.MinSaving, SpotToSpot: s.Settings.SpotToSpot, MinSpotSaving: s.Settings.MinSpotSaving,
		Abort: func() bool { return errors.Is(context.Cause(ctx), ErrNotice) },
	})
	if errors.Is(context.Cause(ctx), ErrNotice) {
		return ErrNotice
	}
	for _, move := range moves {
		s.start(reasons[move.Round], move)
	}
	for i, round := range rounds {
		for _, source := range round.Sources {
			why, stays := stays[source.Node]
			unmodelled := round.Forced && !round.ToSpot && why.Reason == planner.NotModelled && len(s.Moves) == 0
			if stays && (!unmodelled || !s.replaceUnmodelled(ctx, reasons[i], source.Node)) {
				s.stay([]planner.Source{source}, why)
			}
		}
	}
	return err
}

// settling reports whether to wait for more of a NodePool's nodes, since a move over all of them does better.
func (s *search) settling(pool string, due []planner.Source) bool {
	first := lo.Earliest(lo.Map(due, func(source planner.Source, _ int) time.Time { return s.settledAt(s.members[source.Node]) })...)
	soon := lo.CountBy(s.members, func(m *member) bool {
		return m.claim != nil && m.pool() == pool && s.Stays[m.claim.Name].Reason == Recent && s.settledAt(m).Sub(s.Now) <= gather
	})
	// Where some node is always about to settle, the search goes ahead in one minute of three.
	return soon > 0 && (s.Now.Sub(first) < patience || s.Now.Minute()%3 != 0)
}

// replaceUnmodelled has Karpenter's scheduler place the pods of a node that must go. It reports whether all fit.
func (s *search) replaceUnmodelled(ctx context.Context, reason Reason, node int) bool {
	in := s.in
	in.Groups, in.Nodes = s.groups(s.members[node].movable), slices.Clone(in.Nodes)
	in.Nodes[node].Pods, in.Nodes[node].Capacity, in.Nodes[node].Closed = nil, corev1.ResourceList{}, true
	plan, err := upstream.Complete(ctx, in)
	if err != nil || len(plan.Unplaced) > 0 {
		return false
	}
	s.start(reason, planner.Move{Sources: []int{node}, Groups: in.Groups, Plan: plan})
	return true
}

// ObservePrices records the spot prices that a cluster's NodePools see.
func ObservePrices(h cost.History, c *Cluster) {
	for _, pool := range c.Pools {
		for _, it := range pool.InstanceTypes {
			for _, o := range it.Offerings {
				// An overlay's price is a setting, not the market's, and may differ between NodePools.
				if o.Available && !o.IsPriceOverlaid() && o.Requirements.Get(karpv1.CapacityTypeLabelKey).Has(karpv1.CapacityTypeSpot) {
					h.Observe(OfferingOf(it, o), o.Price, c.Now)
				}
			}
		}
	}
}
