// Package upstream runs Karpenter's own scheduler on a planner input, with no cluster.
//
// [Solve] is the baseline that plans are compared with, [Complete] plans every pod
// by handing Karpenter those that the planner does not model, and [Check] verifies
// a plan without using the planner's code.
package upstream

import (
	"context"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	scheduler "sigs.k8s.io/karpenter/pkg/controllers/provisioning/scheduling"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/events"
	"sigs.k8s.io/karpenter/pkg/operator/options"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	nodepoolutils "sigs.k8s.io/karpenter/pkg/utils/nodepool"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// workers is what Karpenter uses when it is given two CPUs.
const workers = 2

// Solve returns the plan that Karpenter's scheduler makes in one pass. Each claim
// is credited with the cheapest offering that the AWS provider would ask for. The
// plan has no floor, and it can differ from run to run.
func Solve(ctx context.Context, in planner.Input) (planner.Plan, error) {
	problem, err := Prepare(ctx, in)
	if err != nil {
		return planner.Plan{}, err
	}
	results, err := problem.Run(ctx)
	if err != nil {
		return planner.Plan{}, err
	}
	return problem.Plan(results)
}

// Problem is an input in the form that Karpenter finds in its caches.
type Problem struct {
	in            planner.Input
	store         *store
	cluster       *state.Cluster
	nodePools     []*karpv1.NodePool
	instanceTypes map[string][]*cloudprovider.InstanceType
	pods          []*corev1.Pod
	groupOf       map[types.UID]int
	volumes       map[types.UID][]scheduling.Requirements
	// ignored are the pods that Karpenter refuses before it schedules.
	ignored []planner.Unplaced
}

// Prepare does the work that a running Karpenter has behind it when a pass starts,
// so that a benchmark can time [Problem.Run] alone. It leaves the input unchanged.
func Prepare(ctx context.Context, in planner.Input) (*Problem, error) {
	p := &Problem{
		in: in, store: newStore(in),
		instanceTypes: map[string][]*cloudprovider.InstanceType{},
		groupOf:       map[types.UID]int{},
		volumes:       map[types.UID][]scheduling.Requirements{},
	}
	ctx = p.context(ctx)
	p.cluster = state.NewCluster(clock.RealClock{}, p.store, nil)
	if err := p.store.fill(ctx, p.cluster); err != nil {
		return nil, fmt.Errorf("building Karpenter's cluster state: %w", err)
	}
	for _, pool := range in.Pools {
		if !nodepoolutils.IsStatic(pool.NodePool) {
			p.nodePools = append(p.nodePools, pool.NodePool)
			p.instanceTypes[pool.NodePool.Name] = lessUnlaunched(pool.InstanceTypes, in.Nodes)
		}
	}
	nodepoolutils.OrderByWeight(p.nodePools)

	validator := provisioning.NewProvisioner(p.store, silent{}, nil, p.cluster, clock.RealClock{}, nil, nil)
	for i, group := range in.Groups {
		pods := podsOf(group, fmt.Sprintf("pending-%07d", i), "")
		if len(pods) == 0 {
			continue
		}
		if err := validator.Validate(ctx, pods[0]); err != nil {
			p.ignored = append(p.ignored, planner.Unplaced{Share: planner.Share{Group: i, Count: group.Count}, Reason: err.Error()})
			continue
		}
		for _, pod := range pods {
			p.groupOf[pod.UID] = i
			if len(group.VolumeTopology) > 0 {
				p.volumes[pod.UID] = group.VolumeTopology
			}
		}
		p.pods = append(p.pods, pods...)
	}
	return p, nil
}

// Run is one scheduling pass: topology, scheduler, solve and truncation. It may be
// repeated. Unlike a pass in a cluster it has no time limit of its own, and pods
// that find a reservation full fall back at once, since no later pass follows.
func (p *Problem) Run(ctx context.Context) (scheduler.Results, error) {
	ctx = p.context(ctx)
	opts := []scheduler.Options{scheduler.NumConcurrentReconciles(workers), scheduler.MinValuesPolicy(options.FromContext(ctx).MinValuesPolicy)}
	if p.in.IgnorePreferences {
		opts = append(opts, scheduler.IgnorePreferences)
	}
	// Karpenter edits DaemonSet pods, and the selectors of pods with matchLabelKeys.
	daemons := lo.Map(p.in.Daemons, func(pod *corev1.Pod, _ int) *corev1.Pod { return pod.DeepCopy() })
	pods := lo.Map(p.pods, func(pod *corev1.Pod, _ int) *corev1.Pod {
		if slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return len(c.MatchLabelKeys) > 0 }) {
			return pod.DeepCopy()
		}
		return pod
	})
	nodes := p.cluster.DeepCopyNodes()
	topology, err := scheduler.NewTopology(ctx, p.store, p.cluster, nodes, p.nodePools, p.instanceTypes, pods, opts...)
	if err != nil {
		return scheduler.Results{}, fmt.Errorf("building Karpenter's topology: %w", err)
	}
	results, err := scheduler.NewScheduler(ctx, p.store, p.nodePools, p.cluster, nodes, topology, p.instanceTypes,
		daemons, silent{}, clock.RealClock{}, p.volumes, nil, opts...).Solve(ctx, pods)
	if err != nil {
		return scheduler.Results{}, fmt.Errorf("running Karpenter's scheduler: %w", err)
	}
	return results.TruncateInstanceTypes(ctx, scheduler.MaxInstanceTypes), nil
}

func (p *Problem) context(ctx context.Context) context.Context {
	return options.ToContext(log.IntoContext(ctx, logr.Discard()), &options.Options{
		PreferencePolicy:  lo.Ternary(p.in.IgnorePreferences, options.PreferencePolicyIgnore, options.PreferencePolicyRespect),
		MinValuesPolicy:   lo.Ternary(p.in.RelaxMinValues, options.MinValuesPolicyBestEffort, options.MinValuesPolicyStrict),
		IgnoreDRARequests: true,
		FeatureGates:      options.FeatureGates{ReservedCapacity: true},
	})
}

// unlaunchedReservations counts, by ID, the reserved instances that are spoken for but still listed as free.
func unlaunchedReservations(nodes []planner.Node) map[string]int {
	taken := map[string]int{}
	for _, node := range nodes {
		if id := node.Labels[cloudprovider.ReservationIDLabel]; node.Unlaunched && id != "" {
			taken[id]++
		}
	}
	return taken
}

func lessUnlaunched(instanceTypes []*cloudprovider.InstanceType, nodes []planner.Node) []*cloudprovider.InstanceType {
	taken := unlaunchedReservations(nodes)
	if len(taken) == 0 {
		return instanceTypes
	}
	affected := func(o *cloudprovider.Offering) bool {
		return o.CapacityType() == karpv1.CapacityTypeReserved && taken[o.ReservationID()] > 0
	}
	return lo.Map(instanceTypes, func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType {
		if !slices.ContainsFunc(it.Offerings, affected) {
			return it
		}
		it = it.DeepCopy()
		for _, o := range it.Offerings {
			if affected(o) {
				o.ReservationCapacity = max(o.ReservationCapacity-taken[o.ReservationID()], 0)
				o.Available = o.Available && o.ReservationCapacity > 0
			}
		}
		return it
	})
}

// silent drops events.
type silent struct{}

func (silent) Publish(...events.Event) {}
