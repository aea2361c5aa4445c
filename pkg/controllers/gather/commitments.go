package gather

import (
	"context"
	"fmt"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	"sigs.k8s.io/controller-runtime/pkg/client"
	nodepoolutils "sigs.k8s.io/karpenter/pkg/utils/nodepool"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// Commitments is what the commitments controller last found.
type Commitments struct {
	// Discovered is nil until AWS has been asked, and Err says why it is stale.
	Discovered *fleet.Discovered
	Err        error
	Status     []v1alpha1.CommitmentStatus
	// Unusable names those that no NodePool can launch for.
	Unusable []string
}

// SetCommitments shows them to every later decision.
func (s *Source) SetCommitments(c Commitments) { s.commitments.Store(&c) }

// Commitments returns what was last set.
func (s *Source) Commitments() Commitments { return lo.FromPtr(s.commitments.Load()) }

func (s *Source) discovered(config Config) fleet.Discovered {
	if !lo.FromPtr(config.Object).Spec.Commitments.Discover {
		return fleet.Discovered{}
	}
	return lo.FromPtrOr(s.Commitments().Discovered, fleet.Discovered{Stale: true})
}

// Pools adds what fleet.Usage needs.
func (s *Source) Pools(ctx context.Context, c *fleet.Cluster) error {
	nodePools, err := nodepoolutils.ListManaged(ctx, s.Client, s.Provider)
	if err != nil {
		return fmt.Errorf("listing NodePools: %w", err)
	}
	s.pools(ctx, c, nodePools)
	return nil
}

// Zones returns the names of the node classes' zones, by ID.
func (s *Source) Zones(ctx context.Context) (map[string]string, error) {
	var classes awsv1.EC2NodeClassList
	err := s.Client.List(ctx, &classes, client.UnsafeDisableDeepCopy)
	zones := map[string]string{}
	for _, class := range classes.Items {
		for _, subnet := range class.Status.Subnets {
			zones[subnet.ZoneID] = subnet.Zone
		}
	}
	return zones, err
}
