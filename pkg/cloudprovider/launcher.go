package cloudprovider

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	awscache "github.com/aws/karpenter-provider-aws/pkg/cache"
	awsoperator "github.com/aws/karpenter-provider-aws/pkg/operator"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instance"
	"github.com/patrickmn/go-cache"
	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/shortage"
)

// scoutWait is the longest that a spot launch waits to hear how another fared.
const scoutWait = 5 * time.Second

// launcher makes the fleet requests of planned claims, around the shortages that it learns of.
type launcher struct {
	fleets *fleets
	// provider has a list of unavailable offerings that nothing reads, so its fixed three-minute blocks do not apply.
	provider instance.Provider

	mu     sync.Mutex
	scouts map[shortage.Lane]chan struct{}
}

func newLauncher(ctx context.Context, op *awsoperator.Operator, ledger *shortage.Ledger) *launcher {
	f := &fleets{EC2API: op.EC2API, ledger: ledger, clock: op.Clock}
	return &launcher{fleets: f, scouts: map[shortage.Lane]chan struct{}{}, provider: instance.NewDefaultProvider(
		ctx, op.Config.Region, op.EventRecorder, f, awscache.NewUnavailableOfferings(), op.SubnetProvider, op.LaunchTemplateProvider,
		op.CapacityReservationProvider, op.PlacementGroupProvider, op.ZonalShiftProvider, cache.New(cache.NoExpiration, cache.NoExpiration),
	)}
}

// handles leaves out the claims that Karpenter plans around its own blocks, and placement groups, whose shortages are their own.
func (l *launcher) handles(class *awsv1.EC2NodeClass, claim *karpv1.NodeClaim) bool {
	capacityType := fleet.PlannedOffering(claim).CapacityType
	return capacityType != "" && capacityType != karpv1.CapacityTypeReserved && class.Spec.PlacementGroupSelector == nil
}

// Create fails for lack of capacity once nothing that the claim allows is left to ask for, so that its pods are planned again.
func (l *launcher) Create(ctx context.Context, class *awsv1.EC2NodeClass, claim *karpv1.NodeClaim, tags map[string]string,
	instanceTypes []*cloudprovider.InstanceType,
) (*instance.Instance, error) {
	for _, it := range instanceTypes {
		l.fleets.cpus.Store(it.Name, it.Capacity.Cpu().Value())
	}
	defer l.takeTurn(ctx, shortage.LaneOf(claim.Labels[karpv1.NodePoolLabelKey], fleet.PlannedOffering(claim)))()
	instanceTypes, err := l.worthAsking(class, claim, instanceTypes)
	if err != nil {
		return nil, err
	}
	// The provider picks one subnet in each zone, by counts that may be stale.
	open := new(*class)
	state := l.fleets.ledger.At(l.fleets.clock.Now())
	open.Status.Subnets = lo.Reject(class.Status.Subnets, func(s awsv1.Subnet, _ int) bool { return state.Full(s.ID) })
	launched, err := l.provider.Create(ctx, open, claim, tags, instanceTypes)
	if err != nil && !cloudprovider.IsInsufficientCapacityError(err) {
		if _, none := l.worthAsking(class, claim, instanceTypes); none != nil {
			return nil, cloudprovider.NewInsufficientCapacityError(err)
		}
	}
	return launched, err
}

// takeTurn sends spot requests one at a time until one has worked, so that a shortage costs a few refusals and not one for each claim.
func (l *launcher) takeTurn(ctx context.Context, lane shortage.Lane) (done func()) {
	proven := func() bool { return l.fleets.ledger.Proven(lane, l.fleets.clock.Now()) }
	if lane.CapacityType != karpv1.CapacityTypeSpot || proven() {
		return func() {}
	}
	l.mu.Lock()
	if l.scouts[lane] == nil {
		l.scouts[lane] = make(chan struct{}, 1)
	}
	scout := l.scouts[lane]
	l.mu.Unlock()
	select {
	case scout <- struct{}{}:
		if !proven() {
			return func() { <-scout }
		}
		<-scout
	case <-time.After(scoutWait):
	case <-ctx.Done():
	}
	return func() {}
}

func (l *launcher) worthAsking(class *awsv1.EC2NodeClass, claim *karpv1.NodeClaim, instanceTypes []*cloudprovider.InstanceType) ([]*cloudprovider.InstanceType, error) {
	state := l.fleets.ledger.At(l.fleets.clock.Now())
	if len(state.Blocks)+len(state.Doubts) == 0 {
		return instanceTypes, nil
	}
	blocked := state.Blocker(lo.GroupByMap(class.Status.Subnets, func(s awsv1.Subnet) (string, string) { return s.Zone, s.ID }))
	left := lo.FilterMap(instanceTypes, func(it *cloudprovider.InstanceType, _ int) (*cloudprovider.InstanceType, bool) {
		kept := lo.Filter(it.Offerings, func(offering *cloudprovider.Offering, _ int) bool {
			o, cpus := fleet.OfferingOf(it, offering), it.Capacity.Cpu().Value()
			return !blocked(o, cpus) && (claim.Annotations[v1alpha1.LastResort] != "" || !state.Shuns(claim.Labels[karpv1.NodePoolLabelKey], o, cpus))
		})
		return fleet.WithOfferings(it, kept), len(kept) > 0
	})
	if len(left) == 0 {
		return nil, cloudprovider.NewInsufficientCapacityError(errors.New(cmp.Or(state.Explain(fleet.PlannedOffering(claim).CapacityType), "no offering that the NodeClaim allows is available")))
	}
	return left, nil
}
