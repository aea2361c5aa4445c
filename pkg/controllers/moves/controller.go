// Package moves finds and carries out moves, in place of Karpenter's consolidation and drift.
package moves

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/apply"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
)

const (
	// TendEvery is the time between steps of the moves under way.
	TendEvery = 500 * time.Millisecond
	// The next search starts rest times as long after this one as this one took, but within longestRest.
	rest, longestRest = 5, 2 * time.Minute
	// noticeBatch lets notices that were sent together be planned together.
	noticeBatch = 100 * time.Millisecond
)

// Controller does all in one loop, so that each sees all that the other wrote.
type Controller struct {
	source *gather.Source
	writer *apply.Writer

	prices     cost.History
	recall     fleet.Recall
	nextSearch time.Time
	// abort ends the search under way.
	abort atomic.Pointer[context.CancelCauseFunc]
	// marked holds the provider IDs that Karpenter's cluster state was told are going.
	marked map[string]bool
	report reporter
}

// NewController returns a controller that is not yet registered.
func NewController(source *gather.Source, writer *apply.Writer) *Controller {
	writer.Reason = "replacement"
	return &Controller{source: source, writer: writer, prices: cost.History{}, report: reporter{recorder: source.Recorder, failed: map[string]fleet.Outcome{}}}
}

// Register starts the loop. A new notice wakes it.
func (c *Controller) Register(_ context.Context, m manager.Manager) error {
	wake := handler.Funcs{UpdateFunc: func(_ context.Context, e event.UpdateEvent, q workqueue.TypedRateLimitingInterface[reconcile.Request]) {
		if fleet.NoticeOn(e.ObjectNew).Supersedes(fleet.NoticeOn(e.ObjectOld)) {
			if abort := c.abort.Load(); abort != nil && fleet.NoticeOn(e.ObjectNew).Kind == notice.Interruption {
				(*abort)(fleet.ErrNotice)
			}
			q.AddAfter(reconcile.Request{}, noticeBatch)
		}
	}}
	return controllerruntime.NewControllerManagedBy(m).Named("moves").Watches(&corev1.Node{}, wake).Watches(&karpv1.NodeClaim{}, wake).
		WatchesRawSource(singleton.Source()).Complete(singleton.AsReconciler(c))
}

// Reconcile logs errors rather than returning them, since a growing back-off would leave nodes tainted.
func (c *Controller) Reconcile(ctx context.Context) (reconciler.Result, error) {
	start := c.source.Clock.Now()
	doomed, rescueErr := c.evacuate(ctx)
	busy, err := c.tend(ctx)
	// A search can take seconds, which a doomed node's pods do not have.
	if err = errors.Join(rescueErr, err); !start.Before(c.nextSearch) && (!doomed || start.Sub(c.nextSearch) > fleet.WarningTime) {
		c.nextSearch, busy = start.Add(fleet.Churn{}.SearchEvery()), true
		err = errors.Join(err, c.search(ctx))
	}
	switch {
	case err != nil && !errors.Is(err, apply.ErrStale):
		log.FromContext(ctx).Error(err, "moving pods")
		return reconciler.Result{RequeueAfter: lo.Ternary(doomed, TendEvery, 5*time.Second)}, nil
	case busy || doomed:
		return reconciler.Result{RequeueAfter: TendEvery}, nil
	}
	return reconciler.Result{RequeueAfter: max(TendEvery, c.nextSearch.Sub(c.source.Clock.Now()))}, nil
}

func (c *Controller) nodes(ctx context.Context) (*fleet.Cluster, error) {
	if err := c.writer.Settle(ctx); err != nil {
		return nil, err
	}
	return c.source.Nodes(ctx)
}

func (c *Controller) evacuate(ctx context.Context) (doomed bool, err error) {
	cluster, err := c.nodes(ctx)
	if err != nil {
		return false, err
	}
	defer c.source.Remember(ctx, cluster)
	if !fleet.Doomed(cluster) {
		return false, nil
	}
	c.mark(fleet.Draining(cluster))
	if err := c.source.ForMoves(ctx, cluster, true); err != nil {
		return true, err
	}
	limited, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	e, planErr := fleet.Evacuate(limited, cluster)
	if _, err = c.writer.Apply(ctx, e.Changes); err == nil {
		c.report.evacuating(ctx, e)
	}
	return true, errors.Join(planErr, err)
}

func (c *Controller) tend(ctx context.Context) (busy bool, err error) {
	cluster, err := c.nodes(ctx)
	if err != nil {
		return false, err
	}
	c.mark(fleet.Draining(cluster))
	// A search reads every pod anyway, so that is when to look for one left detached.
	if busy = fleet.InMove(cluster); !busy && cluster.Now.Before(c.nextSearch) {
		return false, nil
	}
	if err := c.source.ForMoves(ctx, cluster, false); err != nil {
		return busy, err
	}
	t, err := fleet.Tend(cluster)
	if err != nil {
		return busy, err
	}
	if _, err := c.writer.Apply(ctx, t.Changes); err != nil {
		return busy, err
	}
	c.report.tended(ctx, t)
	return busy, nil
}

func (c *Controller) search(ctx context.Context) error {
	abortable, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	c.abort.Store(&abort)
	cluster, err := c.nodes(ctx)
	if err != nil || len(cluster.Claims) == 0 {
		return err
	}
	if err := c.source.ForMoves(ctx, cluster, true); err != nil {
		return err
	}
	fleet.ObservePrices(c.prices, cluster)
	c.source.MeasureChurn(cluster)
	cluster.Prices, cluster.LastSearch = c.prices, c.recall
	limited, cancel := context.WithTimeout(abortable, time.Minute)
	defer cancel()
	start := c.source.Clock.Now()
	found, err := fleet.Consolidate(limited, cluster)
	if err != nil {
		return lo.Ternary(errors.Is(err, fleet.ErrNotice), nil, err)
	}
	took := c.source.Clock.Since(start)
	searchSeconds.Observe(took.Seconds())
	c.nextSearch, c.recall = start.Add(lo.Clamp(rest*took, cluster.Churn.SearchEvery(), longestRest)), found.Recall
	if _, err := c.writer.Apply(ctx, found.Changes); err != nil {
		return err
	}
	c.report.searched(ctx, cluster, found)
	return nil
}

// mark keeps Karpenter's cluster state in step: it leaves marked nodes out of
// a NodePool's usage, and its controller for static NodePools leaves their taint alone.
func (c *Controller) mark(draining map[string]bool) {
	for id := range c.marked {
		if !draining[id] {
			c.source.State.UnmarkForDeletion(id)
		}
	}
	for id := range draining {
		c.source.State.MarkForDeletion(id)
	}
	c.marked = draining
}
