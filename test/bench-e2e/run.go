package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/samber/lo"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

// daemonPatience is how long DaemonSet pods may trail the rest. One whose room
// was taken waits for ever, since no autoscaler buys a node for it.
const daemonPatience = 30 * time.Second

// run is one configuration in its own sandbox.
type run struct {
	settings
	configuration
	result
	name     string
	workload *workload
	sandbox  *sandbox.Sandbox
	paused   bool
	logged   time.Time
}

// start runs until the pods are first bound.
func (r *run) start(ctx context.Context) (err error) {
	if err := r.open(ctx, r.options()); err != nil {
		return err
	}
	r.launched, err = r.launch(ctx)
	return err
}

func (r *run) options() sandbox.Options {
	opts := sandbox.Options{
		Dir: filepath.Join(r.dir, r.name), BinDir: r.bin, Catalog: r.workload.catalog,
		Autoscaler: r.launcher, BootTime: r.bootTime, PodStartTime: r.podStartTime,
		// Several control planes on one small machine can starve a leader of its lease, which ends it.
		DisableLeaderElection: true,
		// Each would have its own node's processors. Here they all take from the control plane's.
		Listener: new(false),
	}
	if r.tuned {
		opts.AutoscalerEnv = map[string]string{"FEATURE_GATES": "SpotToSpotConsolidation=true"}
	}
	return opts
}

func (r *run) open(ctx context.Context, opts sandbox.Options) error {
	if err := os.RemoveAll(filepath.Join(opts.Dir, "logs")); err != nil {
		return err
	}
	var err error
	if r.sandbox, err = sandbox.Start(ctx, opts); err != nil {
		return err
	}
	log.Printf("%s: started in %s", r.name, opts.Dir)
	return nil
}

func (r *run) pause() {
	r.sandbox.StopAutoscaler()
	r.paused = true
}

func (r *run) stop() {
	if r.sandbox != nil {
		r.sandbox.Stop()
		r.sandbox = nil
	}
}

// finish runs the phases that follow the launch.
func (r *run) finish(ctx context.Context) (err error) {
	if r.paused || r.successor != "" {
		if err := r.sandbox.StartAutoscaler(ctx, cmp.Or(r.successor, r.launcher)); err != nil {
			return err
		}
	}
	if r.swings > 0 {
		r.swung, err = r.swing(ctx)
		return err
	}
	if r.settled, err = r.settle(ctx); err != nil || !r.shrink {
		return err
	}
	if err := r.scale(ctx, r.workload.shrunk); err != nil {
		return err
	}
	r.shrunk, err = r.settle(ctx)
	return err
}

func (r *run) scale(ctx context.Context, to map[types.NamespacedName]int) error {
	for key, replicas := range to {
		d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas))
		if err := r.sandbox.Client.Patch(ctx, d, patch); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) launch(ctx context.Context) (*launch, error) {
	ctx, cancel := context.WithTimeout(ctx, r.limit)
	defer cancel()
	if err := r.preparePools(ctx); err != nil {
		return nil, fmt.Errorf("preparing NodePools: %w", err)
	}
	start := time.Now()
	if err := r.sandbox.ApplyFiles(ctx, r.settings.workload); err != nil {
		return nil, err
	}
	var workloadsBound time.Time
	p, err := r.sandbox.Await(ctx, func(p sandbox.Progress) bool {
		r.logProgress(p, 5*time.Second)
		if p.Workloads.Bound < p.Workloads.Wanted || p.Workloads.Wanted == 0 {
			workloadsBound = time.Time{}
			return false
		}
		if workloadsBound.IsZero() {
			workloadsBound = p.At
		}
		return p.AllBound() || p.At.Sub(workloadsBound) > daemonPatience
	})
	if err != nil {
		return nil, err
	}
	r.logProgress(p, 0)
	l := &launch{Progress: p, workloadsBound: workloadsBound.Sub(start), allBound: p.At.Sub(start), usage: r.usage(ctx)}
	l.planned, err = r.plannedCost(ctx)
	return l, err
}

// preparePools leaves the NodePools ready, so that the clock times only the launch.
func (r *run) preparePools(ctx context.Context) error {
	if err := r.sandbox.Apply(ctx, sandbox.DevicePlugin); err != nil {
		return err
	}
	if r.workload.pool == "" {
		if r.tuned || r.sizeCap > 0 {
			return errors.New("tuning or -size-cap needs the NodePools in a file of their own, given by -pool")
		}
		return nil
	}
	if err := r.sandbox.ApplyFiles(ctx, r.workload.pool); err != nil {
		return err
	}
	var pools karpv1.NodePoolList
	if err := r.sandbox.Client.List(ctx, &pools); err != nil {
		return err
	}
	for _, pool := range pools.Items {
		patch, spec := client.MergeFrom(pool.DeepCopy()), &pool.Spec.Template.Spec
		if most := r.mostCPUs(&pool); most > 0 {
			spec.Requirements = append(spec.Requirements, karpv1.NodeSelectorRequirementWithMinValues{
				Key: awsv1.LabelInstanceCPU, Operator: corev1.NodeSelectorOpLt, Values: []string{strconv.Itoa(most + 1)},
			})
			if err := r.sandbox.Client.Patch(ctx, &pool, patch); err != nil {
				return err
			}
		}
		if err := r.awaitPool(ctx, pool.Name); err != nil {
			return err
		}
	}
	return nil
}

// mostCPUs is zero if a NodePool's nodes may have any size.
func (r *run) mostCPUs(pool *karpv1.NodePool) int {
	capacityTypes := scheduling.NewNodeSelectorRequirementsWithMinValues(pool.Spec.Template.Spec.Requirements...).Get(karpv1.CapacityTypeLabelKey)
	return cmp.Or(r.sizeCap, lo.Ternary(r.tuned && !capacityTypes.Has(karpv1.CapacityTypeSpot), 16, 0))
}

func (r *run) awaitPool(ctx context.Context, name string) error {
	if err := wait.PollUntilContextTimeout(ctx, 200*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		var pool karpv1.NodePool
		err := r.sandbox.Client.Get(ctx, client.ObjectKey{Name: name}, &pool)
		return pool.StatusConditions().Root().IsTrue(), err
	}); err != nil {
		return fmt.Errorf("%s is not ready: %w", name, err)
	}
	return nil
}

// plannedCost is zero under Karpenter, whose claims carry no plan.
func (r *run) plannedCost(ctx context.Context) (float64, error) {
	var claims karpv1.NodeClaimList
	if err := r.sandbox.Client.List(ctx, &claims); err != nil {
		return 0, err
	}
	var sum float64
	for _, claim := range claims.Items {
		if text, ok := claim.Annotations[v1alpha1.PlannedHourlyCost]; ok {
			cost, err := strconv.ParseFloat(text, 64)
			if err != nil {
				return 0, fmt.Errorf("NodeClaim %s: %w", claim.Name, err)
			}
			sum += cost
		}
	}
	return sum, nil
}

// settle waits for a quiet spell, or until the limit if the cluster keeps moving.
func (r *run) settle(ctx context.Context) (*rest, error) {
	type activity struct{ launches, instances, evictions int }
	var last activity
	start := time.Now()
	changed := start
	p, err := r.sandbox.Await(ctx, func(p sandbox.Progress) bool {
		r.logProgress(p, time.Minute)
		if now := (activity{len(r.sandbox.Bill().Instances), len(r.sandbox.AWS.Instances()), r.sandbox.Evictions()}); now != last {
			last, changed = now, p.At
		}
		return p.At.Sub(changed) >= r.quiet || p.At.Sub(start) >= r.limit
	})
	if err != nil {
		return nil, err
	}
	r.logProgress(p, 0)
	return &rest{Progress: p, evictions: last.evictions, took: max(0, changed.Sub(start)), moving: time.Since(changed) < r.quiet, usage: r.usage(ctx)}, nil
}

func (r *run) logProgress(p sandbox.Progress, every time.Duration) {
	if time.Since(r.logged) >= every {
		r.logged = time.Now()
		log.Printf("%s: %s, %d evictions", r.name, p, r.sandbox.Evictions())
	}
}
