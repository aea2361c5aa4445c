package vpa

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/survey"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/rightsize"
)

// +kubebuilder:rbac:groups=karpenter.sh,resources=nodepools,verbs=list;watch
// +kubebuilder:rbac:groups=apps,resources=daemonsets,verbs=list;watch

// marketLife is how long one reading serves, unless a NodePool or DaemonSet changes.
const marketLife = 10 * time.Minute

func (c *Controller) readMarket(ctx context.Context) error {
	var nodePools karpv1.NodePoolList
	var daemons appsv1.DaemonSetList
	if err := errors.Join(c.Client.List(ctx, &nodePools, client.UnsafeDisableDeepCopy), c.Client.List(ctx, &daemons, client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	var specs []string
	for _, np := range nodePools.Items {
		specs = append(specs, fmt.Sprint(np.UID, np.Generation))
	}
	for _, set := range daemons.Items {
		specs = append(specs, fmt.Sprint(set.UID, set.Generation))
	}
	if slices.Sort(specs); slices.Equal(specs, c.specs) && c.Clock.Now().Before(c.expires) {
		return nil
	}
	s, err := c.Survey.Take(ctx, survey.Market...)
	if err != nil {
		return fmt.Errorf("reading what the NodePools can launch: %w", err)
	}
	c.prices, c.specs, c.expires = rightsize.Prices{}, specs, c.Clock.Now().Add(marketLife)
	// A cluster with no NodePool would be planned with a made-up one.
	if in := s.Scenario.Input; len(s.NodePools) > 0 {
		c.prices.Market = planner.Input{Pools: in.Pools, Daemons: in.Daemons, Namespaces: in.Namespaces}
	}
	return nil
}
