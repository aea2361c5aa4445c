// Package operator holds the wiring of the in-cluster roles.
package operator

import (
	"os/signal"
	"syscall"

	awsoperator "github.com/aws/karpenter-provider-aws/pkg/operator"
	karpoperator "sigs.k8s.io/karpenter/pkg/operator"

	"github.com/cluster-orch/cluster-orch/pkg/cloudprovider"
	"github.com/cluster-orch/cluster-orch/pkg/controllers"
)

// RunAutoscaler runs the autoscaler until SIGINT or SIGTERM, then gives up its
// lease. Karpenter reads its flags from os.Args and the environment.
func RunAutoscaler() {
	ctx, op := awsoperator.NewOperator(karpoperator.NewOperator())
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	op.WithControllers(ctx, controllers.New(ctx, op, cloudprovider.New(ctx, op))...).Start(ctx)
}
