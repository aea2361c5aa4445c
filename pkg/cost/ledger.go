package cost

import (
	"cmp"
	"hash/maphash"
	"math"
	"slices"

	"github.com/samber/lo"
)

// crumb is an amount too small to be anything but rounding.
const crumb = 1e-9

// Ledger applies commitments to usage as AWS does.
type Ledger struct {
	commitments []Commitment
	byScope     map[Scope][]int
	// group gives, for each commitment, the first that covers just the same usage.
	group []int
}

// NewLedger takes commitments that are [InForce].
func NewLedger(commitments []Commitment) *Ledger {
	l := &Ledger{commitments, map[Scope][]int{}, make([]int, len(commitments))}
	type reach struct {
		Scope
		types uint64
	}
	firsts, seed := map[reach]int{}, maphash.MakeSeed()
	for i := range commitments {
		r := reach{Scope: commitments[i].Scope()}
		for name := range lo.Ternary(commitments[i].Discount > 0, nil, commitments[i].Rates) {
			r.types += maphash.String(seed, name)
		}
		firsts[r] = lo.ValueOr(firsts, r, i)
		l.byScope[r.Scope], l.group[i] = append(l.byScope[r.Scope], i), firsts[r]
	}
	return l
}

// Unusable names the commitments that cover none of some kinds of usage.
func (l *Ledger) Unusable(kinds []Usage) []string {
	usable := make([]bool, len(l.commitments))
	for _, u := range kinds {
		for kind := range ComputePlan + 1 {
			for _, i := range l.byScope[u.scope(kind)] {
				usable[i] = usable[i] || l.commitments[i].rate(u) > 0
			}
		}
	}
	return lo.FilterMap(l.commitments, func(c Commitment, i int) (string, bool) { return c.ID, !usable[i] })
}

// Statement is one clock hour, settled. Sums are in dollars.
type Statement struct {
	// Fees is what the commitments cost, less the part that is used elsewhere.
	// List is the usage at on-demand prices, and Covered the part of that which is not charged.
	Fees, List, Covered float64
	// Lines has one for each of the ledger's commitments.
	Lines []Line

	ledger *Ledger
	usage  []Usage
	// open is the hours of each usage that are not covered.
	open []float64
}

// Line is how one commitment fared.
type Line struct {
	*Commitment
	// Used is the part of the Amount that the usage took, and Left what it could still take.
	Used, Left float64
	// Covered is the on-demand price of what it covered.
	Covered float64
}

// Utilisation is the fraction that is used, here or elsewhere.
func (l Line) Utilisation() float64 { return min(1, l.Elsewhere+l.Used/max(l.Amount(), crumb)) }

// Idle is the dollars an hour that buy nothing.
func (l Line) Idle() float64 { return l.HourlyFee * (1 - l.Utilisation()) }

// Bill is the fees and the usage that is not covered.
func (s *Statement) Bill() float64 { return s.Fees + s.List - s.Covered }

// Coverage is the fraction of the usage's on-demand price that a line covers.
func (s *Statement) Coverage(l Line) float64 { return l.Covered / max(s.List, crumb) }

// Settle applies the commitments to the usage of one clock hour.
func (l *Ledger) Settle(usage []Usage) *Statement {
	s := &Statement{ledger: l, Lines: make([]Line, len(l.commitments))}
	for i := range l.commitments {
		c := &l.commitments[i]
		s.Lines[i], s.Fees = Line{Commitment: c, Left: c.Amount() * max(0, 1-c.Elsewhere-c.Withheld)}, s.Fees+c.HourlyFee*(1-c.Elsewhere)
	}
	index := map[Usage]int{}
	for _, u := range usage {
		i, ok := index[u.kind()]
		if !ok {
			i, index[u.kind()], s.usage = len(s.usage), len(s.usage), append(s.usage, u.kind())
		}
		s.usage[i].Hours, s.List = s.usage[i].Hours+u.Hours, s.List+u.Hours*u.Price
	}
	s.open = lo.Map(s.usage, func(u Usage, _ int) float64 { return u.Hours })
	for kind := range ComputePlan + 1 {
		s.apply(kind)
	}
	return s
}

func (u Usage) kind() Usage {
	u.Hours = 0
	return u
}

// apply serves the owner first and running instances before empty slots. Then
// Reserved Instances go to the smallest size, and plans to the highest discount.
func (s *Statement) apply(kind Kind) {
	type match struct {
		line, usage, turn int
		price, rate       float64
	}
	var matches []match
	for i, u := range s.usage {
		if s.open[i] < crumb || u.Empty && kind == ZonalReserved {
			continue
		}
		for _, line := range s.ledger.byScope[u.scope(kind)] {
			if c := s.Lines[line]; c.rate(u) > 0 {
				m := match{line: line, usage: i, turn: lo.Ternary(c.Owner == u.Account, 0, 2) + lo.Ternary(u.Empty, 1, 0), rate: c.rate(u)}
				if kind.IsPlan() {
					m.price = math.Round(1e5 * m.rate / u.Price)
				}
				matches = append(matches, m)
			}
		}
	}
	slices.SortFunc(matches, func(a, b match) int {
		return cmp.Or(a.turn-b.turn, cmp.Compare(a.price, b.price), cmp.Compare(a.rate, b.rate), a.line-b.line, a.usage-b.usage)
	})
	for _, m := range matches {
		line := &s.Lines[m.line]
		hours := min(s.open[m.usage], line.Left/m.rate)
		s.open[m.usage], line.Used, line.Left = s.open[m.usage]-hours, line.Used+hours*m.rate, max(0, line.Left-hours*m.rate)
		line.Covered, s.Covered = line.Covered+hours*s.usage[m.usage].Price, s.Covered+hours*s.usage[m.usage].Price
	}
}

// Marginal is what some more usage would add to the bill. It prices one purchase; the planner, which makes many, uses [Statement.Rooms].
func (s *Statement) Marginal(more ...Usage) float64 {
	return s.ledger.Settle(slices.Concat(s.usage, more)).Bill() - s.Bill()
}

// Share is the fraction of a kind of usage that is covered.
func (s *Statement) Share(u Usage) float64 {
	i := slices.IndexFunc(s.usage, func(own Usage) bool { return own.kind() == u.kind() })
	if i < 0 || s.usage[i].Hours == 0 {
		return 0
	}
	return 1 - s.open[i]/s.usage[i].Hours
}

// Uncovered is the usage in a scope that is left over: in dollars at on-demand prices for a plan's, and otherwise in size units.
func (s *Statement) Uncovered(scope Scope) (sum float64) {
	for i, u := range s.usage {
		if u.scope(scope.Kind) == scope {
			sum += s.open[i] * lo.Ternary(scope.Kind.IsPlan(), u.Price, units(u.InstanceType))
		}
	}
	return sum
}

// Room is the idle commitments of one group, as one kind of instance would use them.
type Room struct {
	Scope Scope
	// Group stands for the commitments that cover just the same usage. Plans in one scope differ if they have rates for other types.
	Group int
	// Instances is how many they would cover.
	Instances float64
	// Rate is the dollars that each would take: at plan rates or, from Reserved Instances, at on-demand prices.
	Rate float64
}

// Rooms lists what is idle for more instances of a kind, in the order in which AWS would use it.
func (s *Statement) Rooms(u Usage) (rooms []Room) {
	for kind := range ComputePlan + 1 {
		scope, first := u.scope(kind), len(rooms)
		for _, i := range s.ledger.byScope[scope] {
			line := &s.Lines[i]
			if line.Closed || line.Left <= crumb {
				continue
			}
			if rate := line.rate(u); rate > 0 {
				k := first
				for k < len(rooms) && rooms[k].Group != s.ledger.group[i] {
					k++
				}
				if k == len(rooms) {
					rooms = append(rooms, Room{Scope: scope, Group: s.ledger.group[i]})
				}
				rooms[k].Instances, rooms[k].Rate = rooms[k].Instances+line.Left/rate, rooms[k].Rate+line.Left
			}
		}
		for k := first; k < len(rooms); k++ {
			rooms[k].Rate = lo.Ternary(kind.IsPlan(), rooms[k].Rate/rooms[k].Instances, u.Price)
		}
	}
	return rooms
}
