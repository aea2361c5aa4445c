// Package config writes the status of the ClusterOrchestratorConfig. Package gather reads its settings.
package config

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	nodepoolutils "sigs.k8s.io/karpenter/pkg/utils/nodepool"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
)

// pace is the time between looks. Windows open and close without a watch event.
const pace = 3 * time.Second

// Controller keeps the conditions and the next opening up to date.
type Controller struct{ source *gather.Source }

// NewController returns a controller that is not yet registered.
func NewController(source *gather.Source) *Controller { return &Controller{source: source} }

// Register starts the loop.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).Named("config").WatchesRawSource(singleton.Source()).Complete(singleton.AsReconciler(c))
}

// Reconcile writes only when something has changed.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	again := reconciler.Result{RequeueAfter: pace}
	before := c.source.Config(ctx).Object
	if before == nil {
		return again, nil
	}
	nodePools, err := nodepoolutils.ListManaged(ctx, c.source.Client, c.source.Provider)
	if err != nil {
		return reconciler.Result{}, fmt.Errorf("listing NodePools: %w", err)
	}
	after, now := before.DeepCopy(), c.source.Clock.Now()
	_, adviceErr := c.source.Provider.Advisor.Advice()
	seen := Observed{NodePools: nodePools, Shortages: c.source.Provider.Shortages.At(now), SpotError: errors.Join(c.source.MemoryError(), adviceErr), Commitments: c.source.Commitments()}
	if after.Status = StatusOf(before, seen, now); equality.Semantic.DeepEqual(before.Status, after.Status) {
		return again, nil
	}
	err = c.source.Client.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return reconciler.Result{}, fmt.Errorf("writing the status: %w", err)
	}
	return again, nil
}
