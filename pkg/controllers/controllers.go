// Package controllers assembles the autoscaler: Karpenter's controllers, less
// those that Cluster Orchestrator replaces, and its own.
package controllers

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/service/sqs"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	"github.com/aws/karpenter-provider-aws/pkg/cloudprovider/registrationhooks"
	awscontrollers "github.com/aws/karpenter-provider-aws/pkg/controllers"
	"github.com/aws/karpenter-provider-aws/pkg/controllers/interruption"
	awsoperator "github.com/aws/karpenter-provider-aws/pkg/operator"
	"github.com/awslabs/operatorpkg/controller"
	karpcontrollers "sigs.k8s.io/karpenter/pkg/controllers"
	"sigs.k8s.io/karpenter/pkg/controllers/disruption"
	karpprovisioning "sigs.k8s.io/karpenter/pkg/controllers/provisioning"
	"sigs.k8s.io/karpenter/pkg/controllers/state"
	"sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/cluster-orch/cluster-orch/pkg/cloudprovider"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/apply"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/commitments"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/config"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/moves"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/prices"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/provisioning"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/spot"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/steering"
)

// New returns every controller of the autoscaler, for op.WithControllers.
// Karpenter's own are among them, so do not register those as well.
func New(ctx context.Context, op *awsoperator.Operator, provider *cloudprovider.CloudProvider) []controller.Controller {
	awsv1.CapacityReservationsEnabled = options.FromContext(ctx).FeatureGates.ReservedCapacity
	source := &gather.Source{
		Client: op.GetClient(), Live: op.GetAPIReader(), Clock: op.Clock, Recorder: op.EventRecorder, Provider: provider,
		State: state.NewCluster(op.Clock, op.GetClient(), provider),
	}
	var all []controller.Controller
	var queue *disruption.Queue
	for _, c := range karpenter(ctx, op, provider, source.State) {
		switch c := c.(type) {
		case *karpprovisioning.Provisioner:
			source.Provisioner = c // its loop never runs, but it lists pending pods and creates NodeClaims
		case *karpprovisioning.PodController, *karpprovisioning.NodeController:
		case *disruption.Queue:
			queue = c
		case *disruption.Controller:
		case *interruption.Controller:
			all = append(all, &spot.Queue{Client: op.GetClient(), SQS: sqs.NewFromConfig(op.Config), Reservations: op.CapacityReservationProvider, Unavailable: op.UnavailableOfferingsCache})
		default:
			all = append(all, c)
		}
	}
	// Static NodePools are not planned, so Karpenter goes on replacing their drifted nodes.
	if options.FromContext(ctx).FeatureGates.StaticCapacity {
		all = append(all, queue, disruption.NewController(op.Clock, op.GetClient(), source.Provisioner, provider, op.EventRecorder, source.State, queue, nil,
			disruption.WithMethods(moves.Gated{Method: disruption.NewStaticDrift(source.State, source.Provisioner, provider), Source: source})))
	}
	writer := func() *apply.Writer {
		return &apply.Writer{Client: op.GetClient(), Live: op.GetAPIReader(), Recorder: op.EventRecorder, Provisioner: source.Provisioner}
	}
	return append(all, provider.SpotPrices, &spot.Advice{Source: source}, commitments.NewController(source, op.Config), &prices.Publisher{Source: source, OnDemand: op.PricingProvider},
		provisioning.NewController(source, writer()), steering.NewController(source, writer()), moves.NewController(source, writer()), config.NewController(source))
}

// karpenter returns the controllers of stock Karpenter on AWS, built on our CloudProvider.
func karpenter(ctx context.Context, op *awsoperator.Operator, provider *cloudprovider.CloudProvider, cluster *state.Cluster) []controller.Controller {
	kube := op.GetClient()
	core := karpcontrollers.NewControllers(ctx, op.Manager, op.Clock, kube, op.EventRecorder, provider, provider.WithoutOverlays, cluster, op.InstanceTypeStore,
		karpcontrollers.WithRegistrationHook(registrationhooks.NewPlacementGroupRegistrationHook(op.InstanceProvider)),
		karpcontrollers.WithRegistrationHook(steering.Hook{Client: kube, Clock: op.Clock}))
	return append(core, awscontrollers.NewControllers(ctx, op.Manager, op.Config, op.Clock, op.EC2API, kube, op.EventRecorder,
		op.UnavailableOfferingsCache, op.SSMCache, op.ValidationCache, op.RecreationCache, provider,
		op.SubnetProvider, op.SecurityGroupProvider, op.InstanceProfileProvider, op.InstanceProvider, op.PricingProvider, op.AMIProvider,
		op.LaunchTemplateProvider, op.VersionProvider, op.InstanceTypesProvider, op.CapacityReservationProvider, op.PlacementGroupProvider,
		op.AMIResolver, op.ZonalShiftProvider, spot.Statuses{Provider: op.InstanceStatusProvider, Client: kube}, op.CABundle)...)
}
