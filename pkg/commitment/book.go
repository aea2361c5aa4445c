package commitment

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

const (
	day = 24 * time.Hour
	// lag is how far back the last day lies that Cost Explorer has whole.
	lag = 2 * day
	// estimateLife is how long an estimate holds while reports say nothing new of its scope.
	estimateLife = 4 * day
	// full is the utilisation from which a commitment may be turning usage away.
	full = 0.995
)

// Book is what must survive a restart. Its maps are by date or by scope, and its amounts are as in cost.Commitment.
type Book struct {
	// Own is this cluster's use on each of the last days, up to Until.
	Own   map[string]*Use `json:"own,omitempty"`
	Until time.Time       `json:"until,omitzero"`
	// Reported is the last day that Cost Explorer was asked about. Some Estimates may be older.
	Estimates map[string]Estimate `json:"estimates,omitempty"`
	Reported  string              `json:"reported,omitempty"`
	// Paid counts the requests to Cost Explorer on the day PaidOn.
	Paid   int    `json:"paid,omitempty"`
	PaidOn string `json:"paidOn,omitempty"`
}

// Use holds the averages over one day.
type Use struct {
	Scopes map[string]ScopeUse `json:"scopes"`
}

// ScopeUse is what there was in a scope, what the cluster took of its part, and what it would have taken with no one else there.
type ScopeUse struct {
	Total float64 `json:"total"`
	Used  float64 `json:"used"`
	Alone float64 `json:"alone"`
	// Beyond is what the cluster ran in the scope and was not covered, as in cost.Statement.Uncovered.
	Beyond float64 `json:"beyond"`
}

// Estimate is what others use of a scope, and the idle amount that is left to them for now.
type Estimate struct {
	Elsewhere float64 `json:"elsewhere"`
	Withheld  float64 `json:"withheld"`
	// The report on the day Date listed the commitments IDs, which came to Total.
	Date  string   `json:"date"`
	IDs   []string `json:"ids"`
	Total float64  `json:"total"`
}

func (e Estimate) holdsOn(day time.Time) bool { return e.Date > dateOf(day.Add(-estimateLife)) }

func dateOf(t time.Time) string { return t.UTC().Format(time.DateOnly) }

func (b *Book) pay(now time.Time, most int) bool {
	if b.PaidOn != dateOf(now) {
		b.PaidOn, b.Paid = dateOf(now), 0
	}
	if b.Paid >= most {
		return false
	}
	b.Paid++
	return true
}

// record adds the cluster's use up to now. Any time that was not watched, as before the first call, is taken to have been like now.
func (b *Book) record(now time.Time, found, declared []cost.Commitment, usage []cost.Usage) {
	applied := slices.Concat(b.apply(now, found), declared)
	alone, shared := cost.NewLedger(slices.Concat(found, declared)).Settle(usage), cost.NewLedger(applied).Settle(usage)
	// To Cost Explorer's coverage of Reserved Instances, what a plan covers is on-demand.
	reserved := cost.NewLedger(lo.Reject(applied, func(c cost.Commitment, _ int) bool { return c.Kind.IsPlan() })).Settle(usage)
	present := map[cost.Scope]ScopeUse{}
	for i, line := range shared.Lines[:len(found)] {
		scope := line.Scope()
		sum := present[scope]
		present[scope] = ScopeUse{
			sum.Total + line.Amount(), sum.Used + line.Used, sum.Alone + alone.Lines[i].Used, lo.Ternary(line.Kind.IsPlan(), shared, reserved).Uncovered(scope),
		}
	}
	oldest := now.Add(-lag).Truncate(day)
	b.Own = lo.OmitBy(b.Own, func(date string, _ *Use) bool { return date < dateOf(oldest) })
	for from := lo.Latest(b.Until, oldest); from.Before(now); from = b.Until {
		b.Until = lo.Earliest(now, from.Truncate(day).Add(day))
		use, weight := lo.ValueOr(b.Own, dateOf(from), &Use{}), b.Until.Sub(from).Hours()/day.Hours()
		b.Own[dateOf(from)], use.Scopes = use, lo.CoalesceMapOrEmpty(use.Scopes)
		for scope, u := range present {
			sum := use.Scopes[scope.String()]
			use.Scopes[scope.String()] = ScopeUse{sum.Total + weight*u.Total, sum.Used + weight*u.Used, sum.Alone + weight*u.Alone, sum.Beyond + weight*u.Beyond}
		}
	}
}

func byScope(commitments []cost.Commitment) map[string][]cost.Commitment {
	return lo.GroupBy(commitments, func(c cost.Commitment) string { return c.Scope().String() })
}

func amountOf(commitments []cost.Commitment) float64 {
	return lo.SumBy(commitments, func(c cost.Commitment) float64 { return c.Amount() })
}

// estimate takes what the cluster itself used on a report's day out of it.
//
// Another cluster may see the same idle amount, and neither hears of the other's
// launches for two days. So after the first report each takes half of what is idle, and gives way in full.
func (b *Book) estimate(on time.Time, r report, commitments []cost.Commitment) {
	date := dateOf(on)
	own, scopes := lo.FromPtr(b.Own[date]), byScope(commitments)
	b.Reported, b.Estimates = date, lo.CoalesceMapOrEmpty(b.Estimates)
	maps.DeleteFunc(b.Estimates, func(scope string, _ Estimate) bool { return scopes[scope] == nil })
	for scope, all := range scopes {
		listed := lo.Filter(all, func(c cost.Commitment, _ int) bool { return lo.HasKey(r.used, c.ID) })
		total, ours := amountOf(listed), own.Scopes[scope]
		old := b.Estimates[scope]
		known := old.holdsOn(on)
		// If one has begun or ended since, the figures are not about the same thing.
		if total == 0 || known && math.Abs(ours.Total-total) > 0.02*total {
			continue
		}
		used := lo.SumBy(listed, func(c cost.Commitment) float64 { return r.used[c.ID] * c.Amount() })
		if used < full*total {
			ours.Used = max(ours.Used, ours.Alone) // nobody was turned away
		} else if beyond, asked := r.beyond[scope]; asked {
			others := (beyond.amount - ours.Beyond) * beyond.rate
			// The cluster's own figure may include what a wider commitment covered.
			used += lo.Ternary(all[0].Kind == cost.ComputePlan, others, max(0, others))
		}
		e := Estimate{Elsewhere: lo.Clamp(used-ours.Used, 0, total), Date: date, Total: total, IDs: lo.Map(listed, func(c cost.Commitment, _ int) string { return c.ID })}
		if known {
			room, had := total-e.Elsewhere, min(total, old.Total)-old.Elsewhere-old.Withheld
			e.Withheld = max(0, room-max(had, (ours.Used+room)/2))
		}
		b.Estimates[scope] = e
	}
}

// apply returns the commitments with the estimates. Nothing is bought for those that have none yet, or a stale one.
// In a known scope, a new one counts only as far as it replaces some that have ended.
func (b *Book) apply(now time.Time, commitments []cost.Commitment) []cost.Commitment {
	type amounts struct{ listed, added, renewed float64 }
	sums := lo.MapValues(byScope(commitments), func(all []cost.Commitment, scope string) amounts {
		e := b.Estimates[scope]
		listed, added := lo.FilterReject(all, func(c cost.Commitment, _ int) bool { return slices.Contains(e.IDs, c.ID) })
		return amounts{amountOf(listed), amountOf(added), lo.Clamp(e.Total-amountOf(listed), 0, amountOf(added))}
	})
	return lo.Map(commitments, func(c cost.Commitment, _ int) cost.Commitment {
		e, sum := b.Estimates[c.Scope().String()], sums[c.Scope().String()]
		listed := slices.Contains(e.IDs, c.ID)
		if c.Closed = c.Closed || !listed || !e.holdsOn(now.Add(-lag)); e.Total > 0 {
			part, total := lo.Ternary(listed, 1, sum.renewed/sum.added), sum.listed+sum.renewed
			c.Elsewhere, c.Withheld = part*min(1, e.Elsewhere/total), 1-part+part*e.Withheld/total
		}
		return c
	})
}
