package cloudprovider

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
)

const spotRefresh = 5 * time.Minute

// SpotPrices is a controller that keeps spot prices fresh. The AWS provider reads
// them every 12 hours, and takes the last row of a reply rather than the newest.
type SpotPrices struct {
	ec2    ec2.DescribeSpotPriceHistoryAPIClient
	latest atomic.Pointer[map[string]map[string]float64]
}

// Register starts the refreshing.
func (s *SpotPrices) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).Named("spotprices").WatchesRawSource(singleton.Source()).Complete(singleton.AsReconciler(s))
}

// Reconcile reads the prices once. After a failure the last ones stay.
func (s *SpotPrices) Reconcile(ctx context.Context) (reconciler.Result, error) {
	prices, err := catalog.FetchSpotPrices(ctx, s.ec2)
	if err != nil {
		return reconciler.Result{}, fmt.Errorf("reading spot prices: %w", err)
	}
	s.latest.Store(&prices)
	return reconciler.Result{RequeueAfter: spotRefresh}, nil
}

// Latest returns the prices by instance type and zone, or nil before the first reading. They must not be changed.
func (s *SpotPrices) Latest() map[string]map[string]float64 { return lo.FromPtr(s.latest.Load()) }

// apply returns an instance type at the latest prices. The provider caches its offerings, so they are copied.
func (s *SpotPrices) apply(it *cloudprovider.InstanceType) *cloudprovider.InstanceType {
	byZone := s.Latest()[it.Name]
	var offerings cloudprovider.Offerings
	for i, o := range lo.Ternary(len(byZone) > 0, it.Offerings, nil) {
		if !o.Requirements.Get(karpv1.CapacityTypeLabelKey).Has(karpv1.CapacityTypeSpot) {
			continue
		}
		if price, ok := byZone[o.Zone()]; ok && price != o.Price {
			if offerings == nil {
				offerings = slices.Clone(it.Offerings)
			}
			offerings[i] = new(*o)
			offerings[i].Price = price
		}
	}
	if offerings == nil {
		return it
	}
	return fleet.WithOfferings(it, offerings)
}

// repriced lists instance types at the latest spot prices, for plans and launches alike.
type repriced struct {
	instancetype.Provider
	prices *SpotPrices
}

func (p repriced) List(ctx context.Context, class instancetype.NodeClass) ([]*cloudprovider.InstanceType, error) {
	all, err := p.Provider.List(ctx, class)
	return lo.Map(all, func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType { return p.prices.apply(it) }), err
}

func (p repriced) Get(ctx context.Context, class instancetype.NodeClass, name ec2types.InstanceType) (*cloudprovider.InstanceType, error) {
	it, err := p.Provider.Get(ctx, class, name)
	if err != nil {
		return nil, err
	}
	return p.prices.apply(it), nil
}
