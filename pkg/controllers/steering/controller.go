// Package steering holds each new node for the pods that it was bought for.
package steering

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/apply"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

const (
	// pace is the time between looks while a hold lasts.
	pace = 200 * time.Millisecond
	// idlePace is the time between looks while all promised nodes still boot. The first hold cuts it short.
	idlePace = time.Second
	// batch is how many pods are patched between looks, so that a large launch does not keep ready nodes waiting.
	batch = 200
)

// Controller advances and lifts holds.
type Controller struct {
	source  *gather.Source
	writer  *apply.Writer
	refused map[string]bool
	last    time.Time
}

// NewController returns a controller that is not yet registered.
func NewController(source *gather.Source, writer *apply.Writer) *Controller {
	return &Controller{source: source, writer: writer, refused: map[string]bool{}}
}

// Register wakes the controller for each promise and each hold, those that an earlier leader left too.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	wake := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		if node, ok := object.(*corev1.Node); (ok && fleet.IsHeld(node)) || (!ok && fleet.HasPromise(object)) {
			return []reconcile.Request{{}}
		}
		return nil
	})
	return controllerruntime.NewControllerManagedBy(m).Named("steering").Watches(&karpv1.NodeClaim{}, wake).Watches(&corev1.Node{}, wake).Complete(c)
}

// Reconcile looks at all holds at once, since they share the waiting pods.
func (c *Controller) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	if early := pace - c.source.Clock.Since(c.last); early > 0 {
		return reconcile.Result{RequeueAfter: early}, nil
	}
	c.last = c.source.Clock.Now()
	if err := c.writer.Settle(ctx); err != nil {
		return reconcile.Result{}, err
	}
	cluster, err := c.source.Nodes(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	promised := lo.FilterSliceToMap(cluster.Claims, func(claim *karpv1.NodeClaim) (string, bool, bool) { return claim.Name, true, fleet.HasPromise(claim) })
	maps.DeleteFunc(c.refused, func(claim string, _ bool) bool { return !promised[claim] })
	holding := slices.ContainsFunc(cluster.Nodes, fleet.IsHeld)
	if len(promised) == 0 && !holding {
		return reconcile.Result{}, nil
	}
	if err := c.source.Held(ctx, cluster); err != nil {
		return reconcile.Result{}, err
	}
	changes := fleet.Steer(cluster, c.refused)
	changes.Tolerate = lo.Subset(changes.Tolerate, 0, batch)
	result, err := c.writer.Apply(ctx, changes)
	for _, claim := range result.Refused {
		c.refused[claim] = true
	}
	// A growing back-off would keep nodes held past their deadlines.
	if err != nil && !errors.Is(err, apply.ErrStale) {
		controllerruntime.LoggerFrom(ctx).Error(err, "steering pods")
		return reconcile.Result{RequeueAfter: time.Second}, nil
	}
	if !holding && len(changes.Tolerate) == 0 {
		return reconcile.Result{RequeueAfter: idlePace}, nil
	}
	return reconcile.Result{RequeueAfter: max(time.Millisecond, pace-c.source.Clock.Since(c.last))}, nil
}
