package fleet

import (
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Reasons to stay that have to do with commitments.
const (
	Committed        = "Committed"
	StaleCommitments = "StaleCommitments"
)

// Discovered is the commitments that were read from AWS.
type Discovered struct {
	Commitments []cost.Commitment
	// Stale is set if they are wanted but not known for sure. Plans then go by on-demand
	// prices, and no on-demand node is emptied for a saving, since it may well be covered.
	Stale bool
}

// commitments returns those that plans go by.
func (c *Cluster) commitments() []cost.Commitment {
	all := slices.Concat(c.Settings.Commitments, lo.Ternary(c.Discovered.Stale, nil, c.Discovered.Commitments))
	return cost.InForce(lo.UniqBy(all, func(c cost.Commitment) string { return c.ID }), c.Now, c.Settings.CommitmentShare)
}

// Usage lists what a cluster with its Pools puts on the bill at on-demand prices, once the moves under way are done.
func Usage(c *Cluster) []cost.Usage {
	in, _ := newView(c).inputAsIs(nil)
	return planner.Usage(in)
}

// Statement settles a cluster's [Usage].
func Statement(c *Cluster, usage []cost.Usage) *cost.Statement {
	return cost.NewLedger(cost.AsBilled(c.commitments())).Settle(usage)
}

// Unusable names the commitments that cover nothing which a NodePool may launch on-demand. Those for other tenancies are not judged.
func Unusable(pools []planner.Pool, commitments []cost.Commitment) []string {
	var kinds []cost.Usage
	for it, o := range Allowed(lo.Ternary(len(commitments) == 0, nil, pools)) {
		if o.CapacityType() != karpv1.CapacityTypeSpot {
			os := lo.Ternary(it.Requirements.Get(corev1.LabelOSStable).Has(string(corev1.Linux)), corev1.Linux, corev1.Windows)
			kinds = append(kinds, cost.Usage{InstanceType: it.Name, Zone: o.Zone(), Platform: cost.PlatformOf(string(os), ""), Price: o.Price})
		}
	}
	return cost.NewLedger(lo.Reject(commitments, func(c cost.Commitment, _ int) bool { return strings.HasSuffix(c.Platform, "dedicated") })).Unusable(kinds)
}

// mayBeCovered reports whether a node must be left alone until the commitments are known again.
func (v *view) mayBeCovered(m *member) bool {
	return v.Discovered.Stale && m.offering().CapacityType == karpv1.CapacityTypeOnDemand
}

// explainCovered tells the nodes that would save nothing by moving when a commitment is the cause.
func (s *search) explainCovered() {
	for node, share := range planner.CoveredShares(s.in) {
		if m := s.members[node]; m.claim != nil && share > 0.5 && slices.Contains([]string{planner.NoSaving, planner.NoSpot}, s.Stays[m.claim.Name].Reason) {
			s.Stays[m.claim.Name] = Stay{Reason: Committed, Message: "Reserved Instances or a Savings Plan pay for it"}
		}
	}
}
