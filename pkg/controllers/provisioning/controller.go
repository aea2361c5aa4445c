// Package provisioning buys nodes for pending pods, in place of Karpenter's provisioning loop.
package provisioning

import (
	"context"
	"errors"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"k8s.io/apimachinery/pkg/types"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/metrics"
	"sigs.k8s.io/karpenter/pkg/operator/injection"
	"sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/apply"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

const (
	// name is Karpenter's for this job, which its dashboards select on.
	name = "provisioner"
	// retry is the longest that a waiting pod goes without another look.
	retry = 10 * time.Second
	// solveLimit bounds Karpenter's scheduler, as Karpenter does.
	solveLimit = time.Minute
)

// Controller runs one pass for each batch of pending pods.
type Controller struct {
	source  *gather.Source
	writer  *apply.Writer
	batcher *provisioning.Batcher[types.UID]
	last    time.Time
}

// NewController returns a controller that is not yet registered.
func NewController(source *gather.Source, writer *apply.Writer) *Controller {
	return &Controller{source: source, writer: writer, batcher: provisioning.NewBatcher[types.UID](source.Clock), last: source.Clock.Now()}
}

// Register starts the loop, and the watches that feed its batches.
func (c *Controller) Register(ctx context.Context, m manager.Manager) error {
	return c.watch(ctx, controllerruntime.NewControllerManagedBy(m).Named(name)).WatchesRawSource(singleton.Source()).Complete(singleton.AsReconciler(c))
}

// Reconcile waits for a batch to close, then plans and launches.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	ctx = injection.WithControllerName(ctx, name)
	again := reconciler.Result{RequeueAfter: singleton.RequeueImmediately}
	if !c.batcher.Wait(ctx) && c.source.Clock.Since(c.last) < retry {
		return again, nil
	}
	c.last = c.source.Clock.Now()
	// An error is logged, not returned: a growing back-off for one NodePool would delay the pods of all.
	if err := c.pass(ctx); errors.Is(err, apply.ErrStale) {
		c.batcher.Trigger("")
	} else if err != nil {
		log.FromContext(ctx).Error(err, "provisioning")
	}
	return again, nil
}

func (c *Controller) pass(ctx context.Context) error {
	if err := c.writer.Settle(ctx); err != nil {
		return err
	}
	cluster, err := c.source.Nodes(ctx)
	if err != nil {
		return err
	}
	if err := c.source.Waiting(ctx, cluster); err != nil {
		return err
	}
	var l fleet.Launching
	if len(cluster.Pending)+len(cluster.Leaving) > 0 {
		defer metrics.Measure(scheduler.DurationSeconds, map[string]string{scheduler.ControllerLabel: name})()
		if l, err = c.decide(ctx, cluster); err != nil {
			return err
		}
	}
	if c.report(ctx, l); l.Probing {
		c.batcher.Trigger("")
	}
	_, err = c.writer.Apply(ctx, l.Changes)
	if options.FromContext(ctx).FeatureGates.CapacityBuffer {
		err = errors.Join(err, c.reportBuffers(ctx, l))
	}
	return err
}

func (c *Controller) decide(ctx context.Context, cluster *fleet.Cluster) (fleet.Launching, error) {
	if err := c.source.Rest(ctx, cluster); err != nil {
		return fleet.Launching{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, solveLimit)
	defer cancel()
	devices := takeDevicePods(ctx, cluster)
	l, err := fleet.Launch(ctx, cluster)
	// The devices wait for a pass that buys nothing, so that each side sees the other's claims.
	if err == nil && len(devices) > 0 && len(l.Create) == 0 {
		if err := c.placeDevicePods(ctx, devices, &l); err != nil {
			log.FromContext(ctx).Error(err, "placing pods that claim devices")
		}
	}
	l.Unmodelled += len(devices)
	return l, err
}
