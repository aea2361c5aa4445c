// Package spot brings in what AWS says about instances: the notices of the interruption queue, and advice on spot pools.
package spot

import (
	"context"
	"errors"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
)

// Advice is a controller that keeps the CloudProvider's Advisor fresh.
type Advice struct{ Source *gather.Source }

// Register starts the loop.
func (a *Advice) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).Named("spotadvice").WatchesRawSource(singleton.Source()).Complete(singleton.AsReconciler(a))
}

// Reconcile runs far more often than the Advisor asks AWS, so that a change of setting is soon seen.
func (a *Advice) Reconcile(ctx context.Context) (reconciler.Result, error) {
	cluster, err := a.Source.Nodes(ctx)
	zones, zonesErr := a.Source.Zones(ctx)
	if err := errors.Join(err, zonesErr); err != nil {
		return reconciler.Result{}, err
	}
	a.Source.Provider.Advisor.Refresh(ctx, cluster.Now, lo.FromPtr(a.Source.Config(ctx).Object).Spec.Spot.PlacementScores, cluster.Claims, zones)
	return reconciler.Result{RequeueAfter: 10 * time.Second}, nil
}
