package planner

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

const (
	// wholeRoom is the quota that stands for all that is idle in one group of commitments.
	wholeRoom = 1e12
	// A node on idle commitments is priced at prepaidShare of what it takes from them, doubled for each wider kind.
	// So it beats any other, the most pods go on each committed dollar, and what could cover anything is used last.
	prepaidShare = 1e-3
)

// commitments is the input's, with the usage that they apply to. The ledger is nil if there are none.
type commitments struct {
	ledger *cost.Ledger
	// usage is by node, with no hours for those that do not count. slots is that of capacity
	// reservations, which stays the same as their nodes come and go.
	usage, slots []cost.Usage
	// onDemand lists the offerings that could be covered, and kinds holds the usage of each, by offering.
	onDemand []int
	kinds    []cost.Usage
}

func (m *model) readCommitments() {
	if len(m.in.Commitments) == 0 {
		return
	}
	m.ledger, m.kinds = cost.NewLedger(m.in.Commitments), make([]cost.Usage, len(m.offerings))
	m.usage, m.slots = usageOf(m.in)
	for i := range m.offerings {
		if o := &m.offerings[i]; o.capacityType == karpv1.CapacityTypeOnDemand {
			os, _ := o.label(corev1.LabelOSStable)
			tenancy, _, _ := o.ownLabel(tenancyLabel)
			m.onDemand = append(m.onDemand, i)
			m.kinds[i] = cost.Usage{InstanceType: o.it.Name, Zone: o.zone, Platform: cost.PlatformOf(os, cmp.Or(tenancy, o.pool.tenancy())), Price: o.source.Price, Hours: 1}
		}
	}
}

func (p *pool) tenancy() string {
	tenancy, _ := onlyValue(p.requirements[tenancyLabel])
	return tenancy
}

// settle bills the nodes that are not vacated, those that earlier moves buy, and some more.
func (s *state) settle(more []bought) *cost.Statement {
	usage := slices.Concat(s.slots, s.ordered, s.usageOfBought(more))
	for node, u := range s.usage {
		if u.Hours > 0 && !s.vacated.Has(node) {
			usage = append(usage, u)
		}
	}
	return s.ledger.Settle(usage)
}

func (m *model) usageOfBought(nodes []bought) []cost.Usage {
	return lo.FilterMap(lo.Ternary(m.ledger == nil, nil, nodes), func(n bought, _ int) (cost.Usage, bool) {
		return m.kinds[n.offering], m.kinds[n.offering].Hours > 0
	})
}

// covered is the dollars an hour that commitments take off the price of all nodes, with some more.
func (s *state) covered(more []bought) float64 {
	if s.ledger == nil {
		return 0
	}
	return s.settle(more).Covered
}

// prepay lets the packing buy on-demand offerings out of idle commitments, with a quota for each group.
func (m *model) prepay(p *pack.Problem, idle *cost.Statement) {
	p.Prepaid = map[int][]pack.Prepaid{}
	quotas := map[int]int{}
	for i, rooms := range m.rooms(idle) {
		for _, room := range rooms {
			if room.Instances < 1-1e-9 {
				continue
			}
			if _, ok := quotas[room.Group]; !ok {
				quotas[room.Group], p.Quotas = len(p.Quotas), append(p.Quotas, wholeRoom+1e3) // with some over, for rounding
			}
			p.Prepaid[i] = append(p.Prepaid[i], pack.Prepaid{
				Price: m.offerings[i].pool.policy.Hourly(math.Ldexp(prepaidShare*room.Rate, int(room.Scope.Kind-cost.ComputePlan))) + 1e-9,
				Use:   pack.Use{Quota: quotas[room.Group], PerNode: int64(wholeRoom / room.Instances)},
			})
		}
	}
}

// rooms yields the on-demand offerings that idle commitments would cover, in whole or in part.
func (m *model) rooms(idle *cost.Statement) iter.Seq2[int, []cost.Room] {
	return func(yield func(int, []cost.Room) bool) {
		for _, i := range m.onDemand {
			if m.useful != nil && !m.useful.Has(i) {
				continue
			}
			if rooms := idle.Rooms(m.kinds[i]); len(rooms) > 0 && !yield(i, rooms) {
				return
			}
		}
	}
}

// useRemainders spends what is too little for a whole node. A bought node becomes
// a partly covered one where the rest of its price is less than it cost.
func (a *attempt) useRemainders() {
	for range maxRemainders {
		now := a.settle(a.nodes)
		node, offering, gain := -1, -1, 1e-6
		for i, rooms := range a.rooms(now) {
			o := &a.offerings[i]
			price := o.price - o.source.Price*min(1, lo.SumBy(rooms, func(r cost.Room) float64 { return r.Instances }))
			for k, n := range a.nodes {
				if old := &a.offerings[n.offering]; old.capacityType == karpv1.CapacityTypeSpot && old.price-price > gain && a.mayBecome(n, i) {
					node, offering, gain = k, i, old.price-price
				}
			}
		}
		if node < 0 {
			return
		}
		a.charge(a.nodes[node], -1)
		a.nodes[node].offering = offering
		a.charge(a.nodes[node], 1)
	}
}

// maxRemainders bounds the work of one plan. Moves pick up the rest.
const maxRemainders = 16

// mayBecome reports whether a bought node could be of another offering.
func (a *attempt) mayBecome(n bought, other int) bool {
	old, o := &a.offerings[n.offering], &a.offerings[other]
	if !o.room.Holds(n.load) || compareStages(old, o) != 0 || slices.ContainsFunc(n.contents, func(c content) bool { return !c.lot.canSwap(n.offering, other) }) {
		return false
	}
	a.charge(n, -1)
	defer a.charge(n, 1)
	return o.shortOf(a.quotaLeft, n.load[0]) < 0 && (len(o.pool.minValues) == 0 || a.meetsMinValues(other, n.lots(), n.load))
}

// markCovered notes, on each bought node, the part of its price that idle commitments take off.
func (a *attempt) markCovered() {
	if a.ledger == nil {
		return
	}
	idle, taken := a.settle(nil), map[int]float64{}
	for k := range a.nodes {
		n := &a.nodes[k]
		for _, room := range lo.Ternary(a.kinds[n.offering].Hours > 0, idle.Rooms(a.kinds[n.offering]), nil) {
			if part := min(1-n.covered, (1-taken[room.Group])*room.Instances); part > 1e-6 {
				n.covered, n.rooms, taken[room.Group] = n.covered+part, append(n.rooms, room), taken[room.Group]+part/room.Instances
			}
		}
	}
	a.idle = idle
}

// losesCover returns the test of whether an offering would use other commitments than a covered node, or another amount.
// EC2 picks the lowest on-demand price, so only equals may stand in.
func (a *attempt) losesCover(n bought) func(offering int) bool {
	return func(offering int) bool {
		rooms := a.idle.Rooms(a.kinds[offering])
		return slices.ContainsFunc(n.rooms, func(planned cost.Room) bool {
			return !slices.ContainsFunc(rooms, func(r cost.Room) bool { return r.Group == planned.Group && math.Abs(r.Rate/planned.Rate-1) < 1e-6 })
		})
	}
}
