package cloudprovider

import (
	"context"
	"errors"
	"net/http"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	sdk "github.com/aws/karpenter-provider-aws/pkg/aws"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"github.com/samber/lo"
	"k8s.io/utils/clock"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/shortage"
)

// fleets is an EC2 client that notes each fleet's errors. Above it, the provider merges requests and flattens their errors to text.
type fleets struct {
	sdk.EC2API
	ledger *shortage.Ledger
	clock  clock.PassiveClock
	// cpus holds an int64 for the name of each instance type that a launch has allowed.
	cpus sync.Map
}

func (f *fleets) CreateFleet(ctx context.Context, in *ec2.CreateFleetInput, options ...func(*ec2.Options)) (*ec2.CreateFleetOutput, error) {
	out, err := f.EC2API.CreateFleet(ctx, in, options...)
	// The provider keeps count of capacity reservations itself.
	if lo.FromPtr(in.OnDemandOptions).CapacityReservationOptions == nil && in.TargetCapacitySpecification.DefaultTargetCapacityType != ec2types.DefaultTargetCapacityTypeCapacityBlock {
		f.ledger.Record(f.replyOf(in, out, err), f.clock.Now())
	}
	return out, err
}

func (f *fleets) replyOf(in *ec2.CreateFleetInput, out *ec2.CreateFleetOutput, err error) shortage.Reply {
	overrides := lo.FlatMap(in.LaunchTemplateConfigs, func(c ec2types.FleetLaunchTemplateConfigRequest, _ int) []ec2types.FleetLaunchTemplateOverridesRequest {
		return c.Overrides
	})
	pool, _ := lo.Find(lo.FirstOrEmpty(in.TagSpecifications).Tags, func(t ec2types.Tag) bool { return lo.FromPtr(t.Key) == karpv1.NodePoolLabelKey })
	reply := shortage.Reply{Lane: shortage.LaneOf(lo.FromPtr(pool.Value), cost.Offering{
		InstanceType: string(lo.FirstOrEmpty(overrides).InstanceType), CapacityType: string(in.TargetCapacitySpecification.DefaultTargetCapacityType),
	})}
	outcome := func(code string, name ec2types.InstanceType, zone, subnet *string) shortage.Outcome {
		return shortage.Outcome{Code: code, InstanceType: string(name), Zone: lo.FromPtr(zone), Subnet: lo.FromPtr(subnet), CPUs: f.cpusOf(name)}
	}
	if err != nil {
		for _, o := range overrides {
			reply.Refusals = append(reply.Refusals, outcome(codeOf(err), o.InstanceType, o.AvailabilityZone, o.SubnetId))
		}
		return reply
	}
	for _, e := range out.Errors {
		o := lo.FromPtr(lo.FromPtr(e.LaunchTemplateAndOverrides).Overrides)
		reply.Refusals = append(reply.Refusals, outcome(lo.FromPtr(e.ErrorCode), o.InstanceType, o.AvailabilityZone, o.SubnetId))
	}
	for _, launched := range out.Instances {
		o := lo.FromPtr(lo.FromPtr(launched.LaunchTemplateAndOverrides).Overrides)
		reply.Launched = new(outcome("", launched.InstanceType, o.AvailabilityZone, o.SubnetId))
	}
	return reply
}

func (f *fleets) cpusOf(name ec2types.InstanceType) int64 {
	stored, _ := f.cpus.Load(string(name))
	cpus, _ := stored.(int64)
	return cpus
}

// codeOf is empty for a call that got no answer, which says nothing about capacity.
func codeOf(err error) string {
	refusal, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return ""
	}
	code := refusal.ErrorCode()
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && reply.HTTPStatusCode() >= http.StatusInternalServerError && code != shortage.Throttled && code != shortage.NoCapacity {
		return shortage.Fault
	}
	return code
}
