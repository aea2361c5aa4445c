package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/samber/lo"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/window"
)

// SettingsOf converts a ClusterOrchestratorConfig. The error names each field that cannot be
// used. The settings hold even then: a bad schedule is closed, and a bad budget allows nothing.
func SettingsOf(spec v1alpha1.ConfigSpec) (Settings, error) {
	s, packing, r := DefaultSettings(), spec.Binpacking, &specReader{}
	s.Disabled, s.DryRun, s.Surge = spec.Disabled, spec.DryRun, packing.SurgeSingleReplicas
	s.SpotToSpot, s.OrderScaleDowns = lo.FromPtrOr(packing.EnableSpotToSpot, s.SpotToSpot), lo.FromPtrOr(packing.OrderScaleDowns, s.OrderScaleDowns)
	if percent := packing.MinSavingPercent; percent != nil {
		s.MinSaving = float64(*percent) / 100
	}
	if percent := packing.MinSpotSavingPercent; percent != nil {
		s.MinSpotSaving = float64(*percent) / 100
	}
	if dollars, err := strconv.ParseFloat(packing.EvictionCost, 64); err == nil {
		s.EvictionCost = dollars
	} else if packing.EvictionCost != "" {
		r.fail("binpacking.evictionCost", packing.EvictionCost, `write dollars, such as "0.01"`)
	}
	s.Policy = karpv1.ConsolidationPolicy(packing.Disruption.Criteria)
	s.ConsolidateAfter = r.duration("binpacking.disruption.delay", packing.Disruption.Delay)
	for i, b := range packing.Disruption.Budgets {
		s.Budgets = append(s.Budgets, r.budget(fmt.Sprintf("binpacking.disruption.budgets[%d]", i), b))
	}

	if ttl := spec.NodePreferences.TTL; ttl != v1alpha1.Never {
		s.MaxAge = r.duration("nodePreferences.ttl", ttl)
	}
	s.Limits = maps.Clone(karpv1.Limits(spec.NodePreferences.NodePoolLimits))
	for _, name := range slices.Sorted(maps.Keys(s.Limits)) {
		if limit := s.Limits[name]; limit.Sign() < 0 {
			r.fail("nodePreferences.nodePoolLimits."+string(name), limit.String(), "write zero or more; until then there is no such limit")
			delete(s.Limits, name)
		}
	}

	s.ReturnAfter = r.duration("nodePreferences.reverseFallbackInterval", spec.NodePreferences.ReverseFallbackInterval)
	r.spot(&s, spec.Spot)
	var undeclared error
	s.Commitments, s.CommitmentShare, undeclared = DeclaredCommitments(spec.Commitments)

	schedule, err := ScheduleOf(spec.ReplacementSchedule)
	applies := spec.ReplacementSchedule.AppliesTo
	s.ConsolidationWindow = lo.Ternary(lo.FromPtrOr(applies.Consolidation, true), schedule, window.Schedule{})
	s.ReturnWindow = lo.Ternary(lo.FromPtrOr(applies.ReverseFallback, true), schedule, window.Schedule{})
	s.Evictor, s.EvictorWindow = evictorOf(packing.PodEviction), lo.Ternary(packing.PodEviction != nil && lo.FromPtrOr(applies.PodEviction, true), schedule, window.Schedule{})
	s.DriftWindow, s.AgeWindow = lo.Ternary(applies.Drift, schedule, window.Schedule{}), lo.Ternary(applies.Age, schedule, window.Schedule{})
	return s, errors.Join(append(r.errs, err, undeclared)...)
}

// ScheduleOf converts a replacement schedule. With an error, the schedule is never open.
func ScheduleOf(spec v1alpha1.ReplacementSchedule) (window.Schedule, error) {
	if spec.WindowType != v1alpha1.Custom {
		return window.Schedule{Restricted: spec.WindowType == v1alpha1.Never}, nil
	}
	r := &specReader{}
	spans := lo.Map(spec.Windows, func(w v1alpha1.Window, i int) window.Span {
		return r.span(fmt.Sprintf("replacementSchedule.windows[%d]", i), w)
	})
	return window.Schedule{Restricted: true, Spans: lo.Ternary(r.errs == nil, spans, nil)}, errors.Join(r.errs...)
}

// specReader collects every mistake, so that all are reported at once.
type specReader struct{ errs []error }

func (r *specReader) fail(field, value, fix string) {
	r.errs = append(r.errs, fmt.Errorf("spec.%s: %q is not valid; %s", field, value, fix))
}

func (r *specReader) duration(field, text string) time.Duration {
	d, err := time.ParseDuration(cmp.Or(text, "0"))
	if err != nil {
		r.fail(field, text, `write a duration, such as "10m" or "24h"`)
	}
	return d
}

func (r *specReader) spot(s *Settings, spot v1alpha1.Spot) {
	s.Rebalance, s.DeleteBlocked = lo.FromPtrOr(spot.Rebalance, s.Rebalance), spot.DeleteBlockedPods
	s.SurgeReplicas = lo.FromPtrOr(spot.SurgeReplicas, s.SurgeReplicas)
	if spot.Strategy == v1alpha1.LeastInterrupted {
		s.RiskWeight = 5
	} else if spot.Strategy != "" && spot.Strategy != v1alpha1.CostOptimized {
		r.fail("spot.strategy", spot.Strategy, "write CostOptimized or LeastInterrupted")
	}
	if percent := spot.MaxPoolSharePercent; percent != nil && (*percent < 5 || *percent > 100) {
		r.fail("spot.maxPoolSharePercent", fmt.Sprint(*percent), "write a number from 5 to 100")
	} else if percent != nil {
		s.Diversity.MaxShare = float64(*percent) / 100
	}
	if pools := lo.FromPtrOr(spot.MinPoolsPerWorkload, 2); pools == 1 {
		s.Diversity.SplitWorkloads = false
	} else if pools != 2 {
		r.fail("spot.minPoolsPerWorkload", fmt.Sprint(pools), "write 1 or 2")
	}
}

func (r *specReader) budget(field string, b v1alpha1.Budget) karpv1.Budget {
	budget := karpv1.Budget{Nodes: b.Nodes}
	for _, reason := range b.Reasons {
		budget.Reasons = append(budget.Reasons, karpv1.DisruptionReason(reason))
	}
	if b.Schedule != "" {
		budget.Schedule, budget.Duration = &b.Schedule, &metav1.Duration{Duration: r.duration(field+".duration", b.Duration)}
	}
	if _, err := budget.IsActive(frozen{}); err != nil {
		r.fail(field+".schedule", b.Schedule, `write a cron expression, such as "0 9 * * 1-5"; until then the budget allows no disruption`)
		return karpv1.Budget{Nodes: "0", Reasons: budget.Reasons}
	}
	return budget
}

func (r *specReader) span(field string, w v1alpha1.Window) window.Span {
	span := window.Span{Start: r.reading(field+".startTime", cmp.Or(w.StartTime, "00:00")), End: r.reading(field+".endTime", cmp.Or(w.EndTime, "24:00"))}
	var err error
	// Go reads "Local" as the zone of whichever machine the autoscaler runs on.
	if span.Zone, err = time.LoadLocation(w.TimeZone); err != nil || w.TimeZone == "" || w.TimeZone == "Local" {
		r.fail(field+".timeZone", w.TimeZone, `write an IANA time zone, such as "Europe/Berlin"; until then the schedule is closed`)
	}
	for _, name := range w.Days {
		day := slices.Index([]string{"SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"}, name)
		if span.Days = append(span.Days, time.Weekday(day)); day < 0 {
			r.fail(field+".days", name, "write SUN, MON, TUE, WED, THU, FRI or SAT")
		}
	}
	return span
}

func (r *specReader) reading(field, text string) time.Duration {
	if text == "24:00" {
		return 24 * time.Hour
	}
	t, err := time.Parse("15:04", text)
	if err != nil {
		r.fail(field, text, `write HH:MM, such as "22:30"`)
	}
	return time.Duration(t.Hour())*time.Hour + time.Duration(t.Minute())*time.Minute
}
