// Package cloudprovider is Cluster Orchestrator's CloudProvider: the AWS
// provider's, assembled from its parts so that it buys only what was planned.
package cloudprovider

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	awscloudprovider "github.com/aws/karpenter-provider-aws/pkg/cloudprovider"
	awsoperator "github.com/aws/karpenter-provider-aws/pkg/operator"
	"github.com/aws/karpenter-provider-aws/pkg/providers/launchtemplate"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/metrics"
	"sigs.k8s.io/karpenter/pkg/cloudprovider/overlay"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/shortage"
)

// CloudProvider is a Karpenter CloudProvider, with NodeOverlays applied and metrics recorded.
type CloudProvider struct {
	cloudprovider.CloudProvider
	// WithoutOverlays is the same provider, as Karpenter's NodeOverlay controller needs it.
	WithoutOverlays cloudprovider.CloudProvider
	// SpotPrices must be registered as a controller, or the AWS provider's prices stand.
	SpotPrices *SpotPrices
	// Shortages holds what EC2 has refused to launch.
	Shortages *shortage.Ledger
	Advisor   *Advisor

	op           *awsoperator.Operator
	attachLimits *attachLimits
}

// New builds the CloudProvider from the AWS provider's operator. It can launch until the context ends.
func New(ctx context.Context, op *awsoperator.Operator) *CloudProvider {
	prices, shortages := &SpotPrices{ec2: op.EC2API}, shortage.NewLedger(rand.Uint64())
	aws := metrics.Decorate(naming{awscloudprovider.New(
		repriced{narrowed{op.InstanceTypesProvider}, prices}, &instances{Provider: op.InstanceProvider, launcher: newLauncher(ctx, op, shortages), recorder: op.EventRecorder},
		op.EventRecorder, op.GetClient(), op.AMIProvider, op.SecurityGroupProvider, op.CapacityReservationProvider,
		op.PlacementGroupProvider, op.InstanceTypeStore, op.CABundle,
	)})
	return &CloudProvider{
		CloudProvider: overlay.Decorate(aws, op.GetClient(), op.InstanceTypeStore), WithoutOverlays: aws, SpotPrices: prices,
		Shortages: shortages, Advisor: &Advisor{ec2: ec2.NewFromConfig(op.Config), region: op.Config.Region},
		op: op, attachLimits: newAttachLimits(op.EC2API),
	}
}

// Pool returns what a NodePool can launch now. Attach limits are looked up only if asked for.
func (c *CloudProvider) Pool(ctx context.Context, nodePool *karpv1.NodePool, withAttachLimits bool) (planner.Pool, error) {
	pool := planner.Pool{NodePool: nodePool}
	var err error
	if pool.InstanceTypes, err = c.GetInstanceTypes(ctx, nodePool); err != nil {
		return pool, fmt.Errorf("listing instance types: %w", err)
	}
	class := &awsv1.EC2NodeClass{}
	if err := c.op.GetClient().Get(ctx, client.ObjectKey{Name: nodePool.Spec.Template.Spec.NodeClassRef.Name}, class); err != nil {
		return pool, fmt.Errorf("reading the node class: %w", err)
	}
	// Both look-ups only refine a plan, so pods do not wait for them.
	subnets, err := c.op.SubnetProvider.List(ctx, class)
	if err != nil {
		log.FromContext(ctx).Error(err, "planning without the subnets' free addresses")
	}
	// In an IPv6 cluster a pod takes no IPv4 address.
	if templates, ok := c.op.LaunchTemplateProvider.(*launchtemplate.DefaultProvider); !ok || templates.ClusterIPFamily != corev1.IPv6Protocol {
		pool.Subnets = lo.Map(subnets, func(s ec2types.Subnet, _ int) planner.Subnet {
			addresses, _ := netip.ParsePrefix(lo.FromPtr(s.CidrBlock))
			return planner.Subnet{Range: addresses, ID: lo.FromPtr(s.SubnetId), Zone: lo.FromPtr(s.AvailabilityZone), FreeAddresses: int(lo.FromPtr(s.AvailableIpAddressCount))}
		})
	}
	if withAttachLimits {
		if pool.AttachLimits, err = c.attachLimits.of(ctx, class); err != nil {
			log.FromContext(ctx).Error(err, "planning without volume attach limits")
		}
	}
	return pool, nil
}
