package fleet

import (
	"slices"
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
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
	// SurgeReplicas does the same for the pods of a doomed node, in Deployments of more replicas.
	SurgeReplicas bool
	// OrderScaleDowns has the ReplicaSets that grow and shrink give up their pods on the smallest nodes first.
	OrderScaleDowns bool
	// MaxAge is when a node is replaced for its age. Zero is never.
	MaxAge time.Duration

	Diversity planner.Diversity
	// RiskWeight multiplies what a spot pool's risk of interruption is taken to cost.
	RiskWeight float64
	// Rebalance acts on rebalance recommendations. DeleteBlocked stops, at the last moment, the pods of a doomed node that may not be evicted.
	Rebalance, DeleteBlocked bool
	// ReturnAfter is how long a fallback node stays before it returns to spot. With zero, that is left to consolidation.
	ReturnAfter time.Duration

	// Commitments are the declared ones. CommitmentShare is the largest fraction of any that the cluster counts on.
	Commitments     []cost.Commitment
	CommitmentShare float64

	// Evictor is nil while the pod evictor is off.
	Evictor *Evictor

	// When moves of each kind may start.
	ConsolidationWindow, DriftWindow, AgeWindow, ReturnWindow, EvictorWindow window.Schedule
}

// DefaultSettings apply where there is no ClusterOrchestratorConfig.
func DefaultSettings() Settings {
	return Settings{
		MinSaving: 0.03, MinSpotSaving: 0.15, SpotToSpot: true, EvictionCost: 0.01, OrderScaleDowns: true,
		Diversity: planner.DefaultDiversity(), RiskWeight: 1, CommitmentShare: 1, Rebalance: true, SurgeReplicas: true,
	}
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
	// Interrupted takes what it needs, and leaves the rest to the others.
	Interrupted     Reason = "Interrupted"
	Empty           Reason = "Empty"
	Maintenance     Reason = "Maintenance"
	Rebalanced      Reason = "Rebalanced"
	Drifted         Reason = "Drifted"
	Aged            Reason = "Aged"
	ReverseFallback Reason = "ReverseFallback"
	Underutilized   Reason = "Underutilized"
	PodEviction     Reason = "PodEviction"
)

// choices are the reasons for which a search may start a move.
var choices = [...]Reason{Empty, Maintenance, Rebalanced, Drifted, Aged, ReverseFallback, Underutilized}

// Budget names the NodePool budgets that a reason falls under.
func (r Reason) Budget() karpv1.DisruptionReason {
	switch {
	case r.forced():
		return karpv1.DisruptionReasonDrifted
	case r == Empty:
		return karpv1.DisruptionReasonEmpty
	}
	return karpv1.DisruptionReasonUnderutilized
}

// forced reasons need no saving.
func (r Reason) forced() bool {
	return r != Empty && r != ReverseFallback && r != Underutilized && r != PodEviction
}

// toSpot reasons are served only by spot nodes.
func (r Reason) toSpot() bool { return r == Rebalanced || r == ReverseFallback }

// Window is when moves for a reason may start.
func (s Settings) Window(r Reason) window.Schedule {
	return map[Reason]window.Schedule{
		Underutilized: s.ConsolidationWindow, Drifted: s.DriftWindow, Aged: s.AgeWindow, ReverseFallback: s.ReturnWindow, PodEviction: s.EvictorWindow,
	}[r]
}
