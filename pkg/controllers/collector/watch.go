package collector

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/apis/harness"
	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/prices"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

// +kubebuilder:rbac:groups="",resources=pods;nodes;events,verbs=list;watch
// +kubebuilder:rbac:groups=karpenter.sh,resources=nodepools;nodeclaims,verbs=list;watch
// +kubebuilder:rbac:groups=cluster-orch.io,resources=clusterorchestratorconfigs;clusterschedules;vparules,verbs=list;watch
// +kubebuilder:rbac:groups=ccm.harness.io,resources=workloaddistributionrules,verbs=list;watch
// +kubebuilder:rbac:namespace=kube-system,groups="",resources=configmaps,resourceNames=cluster-orch-prices,verbs=list;watch
// +kubebuilder:rbac:namespace=kube-system,groups=coordination.k8s.io,resources=leases,resourceNames=karpenter-leader-election;cluster-orch-operator;cluster-orch-distributor,verbs=get

// blindAfter is how long the API server may be silent before the caches are no longer believed.
const blindAfter = time.Minute

// watch follows the cluster's objects.
type watch struct {
	cached    client.Reader
	live      client.Client
	namespace string
	podWatch  *podWatch
	// answered is when the API server last did, in Unix nanoseconds.
	answered atomic.Int64
	// priced is the catalogue from the base and the ConfigMap's version that are beside it.
	priced, base *catalog.Catalog
	version      string
	discovered   []cost.Commitment

	meter     telemetry.Meter
	decisions []history.Decision
}

// follow calls back with each object of a kind as it comes or changes, and with a nil after as it goes.
func follow[T client.Object](ctx context.Context, from cache.Cache, kind T, mu *sync.Mutex, do func(before, after T)) error {
	informer, err := from.GetInformer(ctx, kind)
	if err != nil {
		return fmt.Errorf("watching %T: %w", kind, err)
	}
	call := func(before, after any) {
		if missed, ok := before.(toolscache.DeletedFinalStateUnknown); ok {
			before = missed.Obj
		}
		b, _ := before.(T)
		a, _ := after.(T)
		mu.Lock()
		defer mu.Unlock()
		do(b, a)
	}
	handler, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: func(o any) { call(nil, o) }, UpdateFunc: call, DeleteFunc: func(o any) { call(o, nil) },
	})
	if err == nil && !toolscache.WaitForCacheSync(ctx.Done(), handler.HasSynced) {
		err = context.Cause(ctx)
	}
	return err
}

func startWatch(ctx context.Context, config *rest.Config, namespace string, mu *sync.Mutex) (*watch, error) {
	w := &watch{namespace: namespace, meter: telemetry.Meter{Machines: telemetry.Machines{}}}
	w.answered.Store(time.Now().UnixNano())
	caches, err := cache.New(config, cache.Options{
		DefaultTransform: cache.TransformStripManagedFields(), DefaultUnsafeDisableDeepCopy: new(true),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.Event{}:     {Field: fields.OneTermNotEqualSelector("involvedObject.kind", "Pod")},
			&corev1.ConfigMap{}: {Namespaces: map[string]cache.Config{namespace: {FieldSelector: fields.OneTermEqualSelector("metadata.name", prices.Name)}}},
		},
	})
	if err != nil {
		return nil, err
	}
	if w.live, err = client.New(config, client.Options{}); err != nil {
		return nil, err
	}
	w.cached = caches
	go func() { _ = caches.Start(ctx) }() // it fails only if it is started twice
	caches.WaitForCacheSync(ctx)
	if w.podWatch, err = watchPods(ctx, config); err != nil {
		return nil, err
	}
	// Most events about pods are of no interest, and there are very many.
	for _, source := range telemetry.PodEventSources {
		events, err := cache.New(config, cache.Options{DefaultFieldSelector: fields.SelectorFromSet(fields.Set{"involvedObject.kind": "Pod", "source": source})})
		if err == nil {
			go func() { _ = events.Start(ctx) }()
			events.WaitForCacheSync(ctx)
			err = follow(ctx, events, &corev1.Event{}, mu, w.seeEvent)
		}
		if err != nil {
			return nil, err
		}
	}
	return w, errors.Join(
		follow(ctx, caches, &karpv1.NodeClaim{}, mu, w.seeClaim), follow(ctx, caches, &corev1.Node{}, mu, w.seeNode), follow(ctx, caches, &corev1.Event{}, mu, w.seeEvent))
}

func (w *watch) seeClaim(before, claim *karpv1.NodeClaim) {
	if claim == nil {
		w.meter.Lose(telemetry.MachineOfClaim(before), time.Now())
		return
	}
	w.meter.See(telemetry.MachineOfClaim(claim), time.Now())
	told := 0
	if before != nil {
		told = len(telemetry.DecisionsOf(before))
	}
	w.decisions = append(w.decisions, lo.Drop(telemetry.DecisionsOf(claim), told)...)
}

func (w *watch) seeNode(before, node *corev1.Node) {
	if node == nil {
		w.meter.Lose(telemetry.MachineOfNode(before), time.Now())
		return
	}
	if before != nil {
		w.meter.Identify(telemetry.MachineOfNode(before), telemetry.MachineOfNode(node))
	}
	w.meter.See(telemetry.MachineOfNode(node), time.Now())
}

func (w *watch) seeEvent(before, event *corev1.Event) {
	if event == nil || before != nil && before.ResourceVersion == event.ResourceVersion {
		return
	}
	if d, ok := telemetry.DecisionOf(event); ok {
		w.decisions = append(w.decisions, d)
	}
}

func (w *watch) objects(ctx context.Context) (telemetry.Objects, error) {
	var (
		nodes     corev1.NodeList
		events    corev1.EventList
		claims    karpv1.NodeClaimList
		pools     karpv1.NodePoolList
		configs   v1alpha1.ClusterOrchestratorConfigList
		schedules v1alpha1.ClusterScheduleList
		vpaRules  v1alpha1.VPARuleList
		rules     harness.WorkloadDistributionRuleList
	)
	for _, list := range []client.ObjectList{&nodes, &events, &claims, &pools, &configs, &schedules, &vpaRules, &rules} {
		if err := w.cached.List(ctx, list); err != nil {
			return telemetry.Objects{}, fmt.Errorf("listing %T: %w", list, err)
		}
	}
	latest := map[string]*corev1.Event{}
	for _, e := range lo.ToSlicePtr(events.Items) {
		if known := latest[e.InvolvedObject.Name]; telemetry.IsStay(e) && (known == nil || known.LastTimestamp.Before(&e.LastTimestamp)) {
			latest[e.InvolvedObject.Name] = e
		}
	}
	return telemetry.Objects{
		Now: time.Now(), Nodes: lo.ToSlicePtr(nodes.Items), Claims: lo.ToSlicePtr(claims.Items), NodePools: lo.ToSlicePtr(pools.Items), Pods: w.podWatch.list(),
		Stays: lo.MapValues(latest, func(e *corev1.Event, _ string) string { return e.Message }),
		Settings: telemetry.Settings{
			Config: lo.FirstOrEmpty(lo.ToSlicePtr(configs.Items)), Rules: lo.ToSlicePtr(rules.Items),
			Schedules: lo.ToSlicePtr(schedules.Items), VPARules: lo.ToSlicePtr(vpaRules.Items),
		},
	}, nil
}

// pricesOver lays what the autoscaler has lately published, if anything, over a catalogue and the declared commitments.
func (w *watch) pricesOver(ctx context.Context, base *catalog.Catalog, config *v1alpha1.ClusterOrchestratorConfig) telemetry.Prices {
	published := &corev1.ConfigMap{}
	_ = w.cached.Get(ctx, client.ObjectKey{Namespace: w.namespace, Name: prices.Name}, published) // coexist mode has none
	if base != w.base || published.ResourceVersion != w.version {
		w.priced, w.base, w.version, w.discovered = base, base, published.ResourceVersion, nil
		if list, ok := prices.Read(published, time.Now()); ok {
			w.priced, w.discovered = list.Over(base), list.Commitments
		}
	}
	settings, _ := fleet.SettingsOf(lo.FromPtr(config).Spec) // the config's conditions report mistakes
	known := lo.UniqBy(slices.Concat(settings.Commitments, w.discovered), func(c cost.Commitment) string { return c.ID })
	return telemetry.Prices{Catalog: w.priced, Commitments: lo.Map(known, func(c cost.Commitment, _ int) cost.Commitment { return c.LimitedTo(settings.CommitmentShare) })}
}

var leases = []struct{ name, role string }{
	{"karpenter-leader-election", "Autoscaler"}, {"cluster-orch-operator", "Operator"}, {"cluster-orch-distributor", "Distributor"},
}

// components reads the roles' leases, which also shows whether the API server answers.
func (w *watch) components(ctx context.Context) (all []telemetry.Component) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for _, l := range leases {
		lease := &coordinationv1.Lease{}
		err := w.live.Get(ctx, client.ObjectKey{Namespace: w.namespace, Name: l.name}, lease)
		if err == nil || apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			w.answered.Store(time.Now().UnixNano())
		}
		if renewed := lo.FromPtr(lease.Spec.RenewTime).Time; err == nil {
			all = append(all, telemetry.Component{
				Name: l.role, Heartbeat: renewed, Alive: lo.FromPtr(lease.Spec.HolderIdentity) != "" && time.Since(renewed) < time.Minute,
			})
		}
	}
	return all
}

func (w *watch) blind(now time.Time) bool {
	return now.Sub(time.Unix(0, w.answered.Load())) > blindAfter
}
