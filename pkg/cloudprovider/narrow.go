package cloudprovider

import (
	"context"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

// fewTypes is the most instance types that are quicker to get one by one than to list.
const fewTypes = 32

type neededTypes struct{}

// naming says which instance types a call needs. The AWS provider lists them all, with
// every offering, for each launch and each check for drift, which is most of its work.
type naming struct{ cloudprovider.CloudProvider }

func (p naming) IsDrifted(ctx context.Context, claim *karpv1.NodeClaim) (cloudprovider.DriftReason, error) {
	return p.CloudProvider.IsDrifted(context.WithValue(ctx, neededTypes{}, []string{claim.Labels[corev1.LabelInstanceTypeStable]}), claim)
}

func (p naming) Create(ctx context.Context, claim *karpv1.NodeClaim) (*karpv1.NodeClaim, error) {
	allowed := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...).Get(corev1.LabelInstanceTypeStable)
	if allowed.Len() <= fewTypes {
		ctx = context.WithValue(ctx, neededTypes{}, allowed.Values())
	}
	return p.CloudProvider.Create(ctx, claim)
}

// narrowed lists only the instance types that [naming] asks for. If one is unknown it lists all, so that errors stay the provider's own.
type narrowed struct{ instancetype.Provider }

func (p narrowed) List(ctx context.Context, class instancetype.NodeClass) ([]*cloudprovider.InstanceType, error) {
	names, _ := ctx.Value(neededTypes{}).([]string)
	needed, err := lo.MapErr(names, func(name string, _ int) (*cloudprovider.InstanceType, error) {
		return p.Get(ctx, class, ec2types.InstanceType(name))
	})
	if len(needed) == 0 || err != nil {
		return p.Provider.List(ctx, class)
	}
	return needed, nil
}
