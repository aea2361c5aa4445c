// Package commitments keeps the Reserved Instances and Savings Plans that decisions see up to date, and reports their use.
package commitments

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/cluster-orch/cluster-orch/pkg/commitment"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// pace is far quicker than AWS is asked, so that a change of setting is soon seen.
const pace = 3 * time.Second

// Controller asks nothing of AWS unless spec.commitments.discover is true.
type Controller struct {
	source  *gather.Source
	tracker commitment.Tracker
}

// NewController returns a controller that is not yet registered.
func NewController(source *gather.Source, config aws.Config) *Controller {
	return &Controller{source, commitment.Tracker{AWS: config, Store: store{source}}}
}

// Register starts the loop.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).Named("commitments").WatchesRawSource(singleton.Source()).Complete(singleton.AsReconciler(c))
}

// Reconcile hands what it finds to the source. The config controller writes it into the status.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	again, config := reconciler.Result{RequeueAfter: pace}, c.source.Config(ctx)
	spec := lo.FromPtr(config.Object).Spec.Commitments
	if !spec.Discover && len(config.Settings.Commitments) == 0 {
		c.source.SetCommitments(gather.Commitments{Status: report(&cost.Statement{})})
		return again, nil
	}
	cluster, err := c.source.Nodes(ctx)
	if err != nil {
		return reconciler.Result{}, err
	}
	zones, err := c.source.Zones(ctx)
	if err := errors.Join(err, c.source.Pools(ctx, cluster)); err != nil {
		return reconciler.Result{}, err
	}
	// With no NodePool ready there are no prices, and the nodes' use would be taken for someone else's.
	if len(cluster.Pools) == 0 && len(cluster.Nodes) > 0 {
		return again, nil
	}
	var found gather.Commitments
	usage := fleet.Usage(cluster)
	if spec.Discover {
		cluster.Discovered.Commitments, found.Err = c.tracker.Refresh(ctx, commitment.Input{
			Now: cluster.Now, Spec: spec, Zones: zones, Usage: usage, Declared: config.Settings.Commitments,
		})
		cluster.Discovered.Stale = found.Err != nil
		found.Discovered = new(cluster.Discovered)
	}
	statement := fleet.Statement(cluster, usage)
	found.Status = report(statement)
	found.Unusable = fleet.Unusable(cluster.Pools, lo.FilterMap(statement.Lines, func(l cost.Line, _ int) (cost.Commitment, bool) { return *l.Commitment, l.Used == 0 }))
	c.source.SetCommitments(found)
	return again, nil
}
