package coexist

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/karpenter/pkg/events"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/eviction"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/loop"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

// +kubebuilder:rbac:groups="",resources=nodes,verbs=list;watch;patch
// +kubebuilder:rbac:groups="",resources=pods;namespaces;persistentvolumes;persistentvolumeclaims,verbs=list;watch
// +kubebuilder:rbac:groups=apps,resources=daemonsets,verbs=list;watch
// +kubebuilder:rbac:groups=policy,resources=poddisruptionbudgets,verbs=list;watch
// +kubebuilder:rbac:groups=storage.k8s.io,resources=storageclasses;csinodes,verbs=list;watch
// +kubebuilder:rbac:groups=karpenter.sh,resources=nodepools;nodeclaims,verbs=list;watch

// searchEvery is the least time between searches. A slow one is followed by a rest of five times as long.
const searchEvery = 10 * time.Second

var evictions = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
	Name: "cluster_orch_evictor_evictions_total", Help: "Pods that the pod evictor has evicted beside another Karpenter.",
})

// Evictor carries out fleet.EvictBeside. It needs every exported field.
type Evictor struct {
	Client   client.Client
	Clock    clock.PassiveClock
	Recorder events.Recorder

	nextSearch time.Time
}

// Loop returns the loop to register.
func (e *Evictor) Loop() loop.Loop {
	return loop.Loop{Name: "evictor", Pace: time.Second, Pass: e.pass}
}

func (e *Evictor) pass(ctx context.Context) error {
	var nodes corev1.NodeList
	config, err := loop.Config(ctx, e.Client)
	if err := errors.Join(err, e.Client.List(ctx, &nodes, client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	cluster := &fleet.Cluster{Now: e.Clock.Now(), Nodes: lo.ToSlicePtr(nodes.Items)}
	cluster.Settings, _ = fleet.SettingsOf(config.Spec) // the config's conditions report mistakes
	look := cluster.Settings.Evictor != nil && !cluster.Now.Before(e.nextSearch)
	if !look && !slices.ContainsFunc(cluster.Nodes, fleet.Marked) {
		return nil
	}
	if err := gather.Beside(ctx, e.Client, cluster); err != nil {
		return err
	}
	start := e.Clock.Now()
	decision, err := fleet.EvictBeside(cluster, look)
	if decision.Stays != nil {
		e.nextSearch = start.Add(max(searchEvery, 5*e.Clock.Since(start)))
	}
	if err != nil {
		return err
	}
	return e.apply(ctx, cluster, decision)
}

// apply evicts nothing unless every node was as the decision saw it. A wave is recorded on its nodes, so a stale cache cannot repeat one.
func (e *Evictor) apply(ctx context.Context, cluster *fleet.Cluster, decision fleet.Eviction) (err error) {
	// A wave's record goes last, so that it does not wait for pods that a conflict elsewhere kept from leaving.
	sources, others := lo.FilterReject(decision.Nodes, func(edit fleet.Edit[*corev1.Node], _ int) bool { return edit.After.Annotations[v1alpha1.Move] != "" })
	for _, edit := range append(others, sources...) {
		if err := e.Client.Patch(ctx, edit.After, loop.Locked(edit.Before)); err != nil {
			return loop.IgnoreStale(fmt.Errorf("marking node %s: %w", edit.Before.Name, err))
		}
	}
	for _, pod := range decision.Evict {
		evicted, failure := eviction.Request(ctx, e.Client, pod)
		if err = errors.Join(err, failure); evicted {
			evictions.Inc()
		}
	}
	for _, event := range decision.Events {
		log.FromContext(ctx).Info(event.Message, "reason", event.Reason)
	}
	e.Recorder.Publish(decision.Events...)
	for _, claim := range cluster.Claims {
		if why, ok := decision.Stays[claim.Name]; ok && why.Reason != fleet.Recent {
			e.Recorder.Publish(fleet.StayEvent(claim, why))
		}
	}
	return err
}
