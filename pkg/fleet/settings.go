package fleet

import (
	"slices"
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/window"
)

// Settings are the cluster-wide choices. Start from [DefaultSettings].
type Settings struct {
	// Disabled stops every voluntary action. DryRun reports moves and makes none.
	Disabled, DryRun bool

	// Limits apply to each resource that a NodePool sets no limit on.
	Limits karpv1.Limits
	// Policy, ConsolidateAfter and Budgets apply on top of each NodePool's own, and the stricter wins.
	Policy           karpv1.ConsolidationPolicy
	ConsolidateAfter time.Duration
	Budgets          []karpv1.Budget

	// MinSaving and MinSpotSaving are fractions. See planner.MoveRules.
	MinSaving, MinSpotSaving float64
	SpotToSpot               bool
	// EvictionCost is what evicting an ordinary pod is taken to cost, in dollars.
	EvictionCost float64
	// Surge starts a single-replica Deployment's new pod before the old one goes.
	Surge bool
	// MaxAge is when a node is replaced for its age. Zero is never.
	MaxAge time.Duration

	Diversity planner.Diversity

	// When moves of each kind may start.
	ConsolidationWindow, DriftWindow, AgeWindow window.Schedule
}

// DefaultSettings apply where there is no ClusterOrchestratorConfig.
func DefaultSettings() Settings {
	return Settings{MinSaving: 0.03, MinSpotSaving: 0.15, SpotToSpot: true, EvictionCost: 0.01, Diversity: planner.DefaultDiversity()}
}

// effective returns a copy of the NodePool with the cluster-wide settings laid over it.
func (s Settings) effective(np *karpv1.NodePool) *karpv1.NodePool {
	merged := *np
	merged.Spec.Limits = lo.Assign(s.Limits, np.Spec.Limits)
	d := &merged.Spec.Disruption
	strictness := []karpv1.ConsolidationPolicy{karpv1.ConsolidationPolicyBalanced, karpv1.ConsolidationPolicyWhenEmpty}
	if slices.Index(strictness, s.Policy) > slices.Index(strictness, d.ConsolidationPolicy) {
		d.ConsolidationPolicy = s.Policy
	}
	if own := d.ConsolidateAfter.Duration; own != nil && *own < s.ConsolidateAfter {
		d.ConsolidateAfter = karpv1.NillableDuration{Duration: &s.ConsolidateAfter}
	}
	d.Budgets = slices.Concat(d.Budgets, s.Budgets)
	return &merged
}

// Reason is why nodes are emptied.
type Reason string

// The reasons for a move, in the order in which they get the disruption budget.
const (
	Empty         Reason = "Empty"
	Drifted       Reason = "Drifted"
	Aged          Reason = "Aged"
	Underutilized Reason = "Underutilized"
)

// budget names the NodePool budgets that a reason falls under.
func (r Reason) budget() karpv1.DisruptionReason {
	return karpv1.DisruptionReason(lo.Ternary(r == Aged, Drifted, r))
}

func (r Reason) forced() bool { return r == Drifted || r == Aged }

func (s Settings) window(r Reason) window.Schedule {
	return map[Reason]window.Schedule{Underutilized: s.ConsolidationWindow, Drifted: s.DriftWindow, Aged: s.AgeWindow}[r]
}
