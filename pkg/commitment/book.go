package commitment

import (
	"maps"
	"math"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

const (
	day = 24 * time.Hour
	// lag is how far back the last day lies that Cost Explorer has whole.
	lag = 2 * day
	// full is the utilisation from which a commitment may be turning usage away.
	full = 0.995
)

// Book is what must survive a restart. Its maps are by date or by scope, and its amounts are as in cost.Commitment.
type Book struct {
	// Own is this cluster's use on each of the last days, up to Until.
	Own   map[string]*Use `json:"own,omitempty"`
	Until time.Time       `json:"until,omitzero"`
	// Estimates are from Cost Explorer's report on the day Reported.
	Estimates map[string]Estimate `json:"estimates,omitempty"`
	Reported  string              `json:"reported,omitempty"`
	// Paid counts the requests to Cost Explorer on the day PaidOn.
	Paid   int    `json:"paid,omitempty"`
	PaidOn string `json:"paidOn,omitempty"`
}

// Use holds the averages over one day.
type Use struct {
	Scopes map[string]ScopeUse `json:"scopes"`
	// Uncovered is the dollars an hour that were left at on-demand prices.
	Uncovered float64 `json:"uncovered"`
}

// ScopeUse is what there was in a scope, what the cluster took of its part, and what it would have taken with no one else there.
type ScopeUse struct {
	Total float64 `json:"total"`
	Used  float64 `json:"used"`
	Alone float64 `json:"alone"`
}

// Estimate is what others use of a scope, and the idle amount that is left to them for now.
type Estimate struct {
	Elsewhere float64 `json:"elsewhere"`
	Withheld  float64 `json:"withheld"`
}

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
func (b *Book) record(now time.Time, commitments []cost.Commitment, usage []cost.Usage) {
	alone, shared := cost.NewLedger(commitments).Settle(usage), cost.NewLedger(b.apply(commitments)).Settle(usage)
	oldest := now.Add(-lag).Truncate(day)
	b.Own = lo.OmitBy(b.Own, func(date string, _ *Use) bool { return date < dateOf(oldest) })
	for from := lo.Latest(b.Until, oldest); from.Before(now); from = b.Until {
		b.Until = lo.Earliest(now, from.Truncate(day).Add(day))
		use, weight := lo.ValueOr(b.Own, dateOf(from), &Use{}), b.Until.Sub(from).Hours()/day.Hours()
		b.Own[dateOf(from)], use.Scopes, use.Uncovered = use, lo.CoalesceMapOrEmpty(use.Scopes), use.Uncovered+weight*(shared.List-shared.Covered)
		for i, line := range shared.Lines {
			scope := line.Scope().String()
			sum := use.Scopes[scope]
			use.Scopes[scope] = ScopeUse{sum.Total + weight*line.Amount(), sum.Used + weight*line.Used, sum.Alone + weight*alone.Lines[i].Used}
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
func (b *Book) estimate(date string, r report, commitments []cost.Commitment) {
	own, scopes := lo.FromPtr(b.Own[date]), byScope(commitments)
	b.Reported, b.Estimates = date, lo.CoalesceMapOrEmpty(b.Estimates)
	maps.DeleteFunc(b.Estimates, func(scope string, _ Estimate) bool { return scopes[scope] == nil })
	for scope, all := range scopes {
		listed := lo.Filter(all, func(c cost.Commitment, _ int) bool { return lo.HasKey(r.used, c.ID) })
		total, ours := amountOf(listed), own.Scopes[scope]
		old, known := b.Estimates[scope]
		// If one has begun or ended since, the figures are not about the same thing.
		if total == 0 || known && math.Abs(ours.Total-total) > 0.02*total {
			continue
		}
		used := lo.SumBy(listed, func(c cost.Commitment) float64 { return r.used[c.ID] * c.Amount() })
		if used < full*total {
			ours.Used = max(ours.Used, ours.Alone) // nobody was turned away
		} else if all[0].Kind == cost.ComputePlan {
			used += (r.uncovered - own.Uncovered) * r.planRate
		}
		e := Estimate{Elsewhere: lo.Clamp(used-ours.Used, 0, total)}
		if known {
			room, had := total-e.Elsewhere, total-old.Elsewhere-old.Withheld
			e.Withheld = max(0, room-max(had, (ours.Used+room)/2))
		}
		b.Estimates[scope] = e
	}
}

// apply returns the commitments with the estimates. Nothing is bought for those that have none yet.
func (b *Book) apply(commitments []cost.Commitment) []cost.Commitment {
	totals := lo.MapValues(byScope(commitments), func(same []cost.Commitment, _ string) float64 { return amountOf(same) })
	return lo.Map(commitments, func(c cost.Commitment, _ int) cost.Commitment {
		scope := c.Scope().String()
		e, known := b.Estimates[scope]
		c.Elsewhere, c.Withheld, c.Closed = min(1, e.Elsewhere/totals[scope]), e.Withheld/totals[scope], c.Closed || !known
		return c
	})
}
