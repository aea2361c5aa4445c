// Package loop runs an add-on's pass over the whole cluster, at a steady pace and whenever its settings change.
package loop

import (
	"context"
	"time"

	"github.com/awslabs/operatorpkg/singleton"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
)

// +kubebuilder:rbac:groups=cluster-orch.io,resources=clusterorchestratorconfigs,verbs=list;watch
// +kubebuilder:rbac:groups=cluster-orch.io,resources=clusterorchestratorconfigs/status,verbs=patch
// +kubebuilder:rbac:groups="",resources=events,verbs=create;patch

// Loop is a pass and when to run it.
type Loop struct {
	Name string
	Pace time.Duration
	// Settings are the kinds whose specs it follows, besides the ClusterOrchestratorConfig.
	Settings []client.Object
	// EveryReplica runs it without the lease.
	EveryReplica bool
	Pass         func(context.Context) error
}

// Register starts the loop. An error is logged and the pace kept, since a growing back-off
// for one object would delay all others.
func (l Loop) Register(_ context.Context, m manager.Manager) error {
	b := controllerruntime.NewControllerManagedBy(m).Named(l.Name).WatchesRawSource(singleton.Source()).
		WithOptions(controller.Options{NeedLeaderElection: new(!l.EveryReplica)})
	wake := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request { return []reconcile.Request{{}} })
	for _, kind := range append(l.Settings, &v1alpha1.ClusterOrchestratorConfig{}) {
		b = b.Watches(kind, wake, builder.WithPredicates(predicate.GenerationChangedPredicate{}))
	}
	return b.Complete(reconcile.Func(func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		if err := l.Pass(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "a pass failed")
		}
		return reconcile.Result{RequeueAfter: l.Pace}, nil
	}))
}

// Config returns the cluster's settings. With no ClusterOrchestratorConfig they are empty and have no name.
func Config(ctx context.Context, from client.Reader) (*v1alpha1.ClusterOrchestratorConfig, error) {
	config := &v1alpha1.ClusterOrchestratorConfig{}
	err := from.Get(ctx, client.ObjectKey{Name: v1alpha1.ConfigName}, config)
	return config, client.IgnoreNotFound(err)
}
