package moves

import (
	"context"

	"sigs.k8s.io/karpenter/pkg/controllers/disruption"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
)

// Gated is one of Karpenter's own ways of replacing drifted nodes, held to the cluster-wide settings.
type Gated struct {
	disruption.Method
	Source *gather.Source
}

// ShouldDisrupt adds the settings to Karpenter's own test.
func (g Gated) ShouldDisrupt(ctx context.Context, c *disruption.Candidate) bool {
	s := g.Source.Config(ctx).Settings
	return !s.Disabled && !s.DryRun && s.DriftWindow.Open(g.Source.Clock.Now()) && g.Method.ShouldDisrupt(ctx, c)
}
