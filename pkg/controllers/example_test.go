package controllers_test

import (
	awsoperator "github.com/aws/karpenter-provider-aws/pkg/operator"
	karpoperator "sigs.k8s.io/karpenter/pkg/operator"

	"github.com/cluster-orch/cluster-orch/pkg/cloudprovider"
	"github.com/cluster-orch/cluster-orch/pkg/controllers"
)

// This is a whole autoscaler. Append your own controllers to the slice.
// It needs a cluster and an AWS account, so tests only compile it.
func ExampleNew() {
	ctx, op := awsoperator.NewOperator(karpoperator.NewOperator())
	all := controllers.New(ctx, op, cloudprovider.New(ctx, op))
	op.WithControllers(ctx, all...).Start(ctx)
}
