package cloudprovider

import (
	"context"
	"errors"
	"slices"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/karpenter-provider-aws/pkg/providers/instancetype"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
)

type knownTypes struct {
	instancetype.Provider
	names []string
}

func (k knownTypes) List(context.Context, instancetype.NodeClass) ([]*cloudprovider.InstanceType, error) {
	return lo.Map(k.names, func(name string, _ int) *cloudprovider.InstanceType { return typeAt(name, nil) }), nil
}

func (k knownTypes) Get(_ context.Context, _ instancetype.NodeClass, name ec2types.InstanceType) (*cloudprovider.InstanceType, error) {
	return typeAt(string(name), nil), lo.Ternary(slices.Contains(k.names, string(name)), nil, errors.New("unknown"))
}

// lister notes what a launch would be given.
type lister struct {
	cloudprovider.CloudProvider
	listed []string
}

func (l *lister) Create(ctx context.Context, claim *karpv1.NodeClaim) (*karpv1.NodeClaim, error) {
	types, err := narrowed{knownTypes{names: []string{"a", "b", "c"}}}.List(ctx, nil)
	l.listed = lo.Map(types, func(it *cloudprovider.InstanceType, _ int) string { return it.Name })
	return claim, err
}

var _ = DescribeTable("lists for a launch",
	func(ctx context.Context, operator corev1.NodeSelectorOperator, values, want []string) {
		claim, provider := &karpv1.NodeClaim{}, &lister{}
		claim.Spec.Requirements = []karpv1.NodeSelectorRequirementWithMinValues{{Key: corev1.LabelInstanceTypeStable, Operator: operator, Values: values}}
		Expect(naming{provider}.Create(ctx, claim)).To(Equal(claim))
		Expect(provider.listed).To(ConsistOf(want))
	},
	Entry("only the types that its claim names", corev1.NodeSelectorOpIn, []string{"a", "c"}, []string{"a", "c"}),
	Entry("all if one of those is unknown", corev1.NodeSelectorOpIn, []string{"a", "gone"}, []string{"a", "b", "c"}),
	Entry("all if it only rules some out", corev1.NodeSelectorOpNotIn, []string{"a"}, []string{"a", "b", "c"}),
)
