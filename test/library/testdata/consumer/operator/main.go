// Command operator runs the autoscaler's controllers beside one of its own.
package main

import (
	"context"

	awsoperator "github.com/aws/karpenter-provider-aws/pkg/operator"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	karpoperator "sigs.k8s.io/karpenter/pkg/operator"

	"github.com/cluster-orch/cluster-orch/pkg/cloudprovider"
	"github.com/cluster-orch/cluster-orch/pkg/controllers"
)

type greeter struct{}

func (greeter) Register(_ context.Context, m manager.Manager) error {
	m.GetLogger().Info("hello")
	return nil
}

func main() {
	ctx, op := awsoperator.NewOperator(karpoperator.NewOperator())
	op.WithControllers(ctx, append(controllers.New(ctx, op, cloudprovider.New(ctx, op)), greeter{})...).Start(ctx)
}
