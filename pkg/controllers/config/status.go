package config

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/shortage"
	"github.com/cluster-orch/cluster-orch/pkg/window"
)

// Observed is what the status depends on besides the settings.
type Observed struct {
	NodePools []*karpv1.NodePool
	Shortages shortage.State
	// SpotError says which of the memory of interruptions and AWS's advice is missing.
	SpotError   error
	Commitments gather.Commitments
}

// StatusOf returns the status that a config should have now. Conditions that do not change keep their times.
func StatusOf(config *v1alpha1.ClusterOrchestratorConfig, seen Observed, now time.Time) v1alpha1.ConfigStatus {
	status := v1alpha1.ConfigStatus{Conditions: slices.Clone(config.Status.Conditions)}
	set := func(conditionType, reason, message string, obstacles ...v1alpha1.Obstacle) {
		condition := v1alpha1.Condition(conditionType, message, obstacles...)
		condition.Reason = cmp.Or(cmp.Or(obstacles...).Reason, reason)
		condition.ObservedGeneration, condition.LastTransitionTime = config.Generation, metav1.NewTime(now)
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	s, mistakes := fleet.SettingsOf(config.Spec)
	schedule, badSchedule := fleet.ScheduleOf(config.Spec.ReplacementSchedule)
	status.NextOpening = nextOpening(schedule, now)
	closed := func(w window.Schedule) v1alpha1.Obstacle {
		switch opens, _, ok := w.Next(now); {
		case w.Restricted && badSchedule != nil:
			return v1alpha1.Obstacle{Reason: "InvalidSchedule", Message: badSchedule.Error()}
		case !ok:
			return v1alpha1.Obstacle{Reason: "WindowClosed", Message: "The replacement schedule is never open"}
		default:
			return v1alpha1.When(opens.After(now), "WindowClosed", "The replacement schedule next opens at "+opens.Format(time.RFC3339))
		}
	}
	paused := cmp.Or(v1alpha1.When(s.Disabled, "Disabled", "spec.disabled is true"), v1alpha1.When(s.DryRun, "DryRun", "spec.dryRun is true, so moves are only reported"))
	onlyEmpty := v1alpha1.When(s.Policy == karpv1.ConsolidationPolicyWhenEmpty, "WhenEmpty", "spec.binpacking.disruption.criteria is WhenEmpty")
	ignored := ignoredAnnotations(seen.NodePools)

	set(v1alpha1.ConditionValid, "Valid", "Every setting is in use", v1alpha1.When(mistakes != nil, "InvalidSetting", fmt.Sprint(mistakes)))
	set(v1alpha1.ConditionNodePoolsValid, "Valid", "Every "+v1alpha1.Group+" annotation of a NodePool is in use",
		v1alpha1.When(len(ignored) > 0, "InvalidAnnotation", strings.Join(ignored, "\n")))
	set(v1alpha1.ConditionEmptyNodeRemoval, "Active", "Empty nodes are removed, as their NodePools allow", paused)
	set(v1alpha1.ConditionConsolidation, "Active", fmt.Sprintf("Pods are moved for a saving of at least %.0f%%, as their NodePools allow", 100*s.MinSaving),
		paused, onlyEmpty, closed(s.ConsolidationWindow))
	set(v1alpha1.ConditionSpotToSpot, "Active", fmt.Sprintf("Spot nodes are replaced by others for a saving of at least %.0f%%", 100*max(s.MinSaving, s.MinSpotSaving)),
		v1alpha1.When(!s.SpotToSpot, "Off", "spec.binpacking.enableSpotToSpot is false"), paused, onlyEmpty, closed(s.ConsolidationWindow))
	evicting, idle := evictorState(s, seen.NodePools)
	set(v1alpha1.ConditionPodEviction, "Active", evicting, idle, paused, closed(s.EvictorWindow))
	set(v1alpha1.ConditionDriftReplacement, "Active", "Drifted nodes are replaced", paused, closed(s.DriftWindow))
	set(v1alpha1.ConditionAgeReplacement, "Active", "Nodes are replaced ahead of expireAfter"+lo.Ternary(s.MaxAge > 0, ", or at the age of "+config.Spec.NodePreferences.TTL, ""),
		paused, closed(s.AgeWindow))
	set(v1alpha1.ConditionSurge, "Active", "A one-replica Deployment's new pod is Ready before the old one goes",
		v1alpha1.When(!s.Surge, "Off", "spec.binpacking.surgeSingleReplicas is false, so only pods annotated "+v1alpha1.Surge+" surge"), paused)

	set(v1alpha1.ConditionSpotOrchestration, "Active", "Interruption notices are acted on, and spot pools are chosen as "+cmp.Or(config.Spec.Spot.Strategy, v1alpha1.CostOptimized),
		v1alpha1.When(seen.SpotError != nil, "Degraded", fmt.Sprint(seen.SpotError)))
	set(v1alpha1.ConditionFallback, "Active", "A launch that EC2 refuses goes to the next best choice", accountProblems(seen.Shortages))
	message, problem := commitments(config.Spec.Commitments, seen.Commitments, now)
	set(v1alpha1.ConditionCommitments, "Active", message, problem)
	status.Commitments = seen.Commitments.Status
	if s.ReturnAfter > 0 {
		set(v1alpha1.ConditionReverseFallback, "Active", "Fallback nodes return to spot after "+config.Spec.NodePreferences.ReverseFallbackInterval, paused, closed(s.ReturnWindow))
	} else {
		set(v1alpha1.ConditionReverseFallback, "Active", "Fallback nodes return to spot by consolidation, as their NodePools allow", paused, onlyEmpty, closed(s.ConsolidationWindow))
	}
	return status
}

// accountProblems names each shortage that needs somebody to act, with its fix.
func accountProblems(state shortage.State) v1alpha1.Obstacle {
	reasons := map[string]string{
		shortage.NoRole: "SpotRoleMissing", shortage.SpotQuota: "QuotaExceeded", shortage.OnDemandQuota: "QuotaExceeded",
		shortage.NoAddresses: "SubnetFull", shortage.FleetLimit: "QuotaExceeded",
	}
	return v1alpha1.Obstacle{Reason: reasons[lo.FirstOrEmpty(state.Problems).Code], Message: strings.Join(lo.Map(state.Problems, func(b shortage.Block, _ int) string { return b.String() }), "\n")}
}

// nextOpening looks past the window that is open, and those that follow it without a gap.
func nextOpening(schedule window.Schedule, now time.Time) *metav1.Time {
	for t := now; t.Before(now.AddDate(0, 0, 8)); {
		opens, closes, ok := schedule.Next(t)
		if !ok {
			break
		}
		if opens.After(t) {
			return new(metav1.NewTime(opens))
		}
		t = closes
	}
	return nil
}

// ignoredAnnotations describes each annotation of ours that has a bad value or a name that means nothing on a NodePool.
func ignoredAnnotations(nodePools []*karpv1.NodePool) (problems []string) {
	known := []string{v1alpha1.NodeSurcharge, v1alpha1.MaxNodeCPU, v1alpha1.PriceMargin}
	for _, np := range nodePools {
		for key := range np.Annotations {
			if _, err := cost.PolicyOf(map[string]string{key: np.Annotations[key]}); err != nil {
				problems = append(problems, fmt.Sprintf("NodePool %q: %v", np.Name, err))
			} else if strings.HasPrefix(key, v1alpha1.Group+"/") && !slices.Contains(known, key) {
				problems = append(problems, fmt.Sprintf("NodePool %q: metadata.annotations[%s] is not known; write one of %s", np.Name, key, strings.Join(known, ", ")))
			}
		}
	}
	slices.Sort(problems)
	return problems
}
