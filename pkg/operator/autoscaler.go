//go:build !coexist

package operator

import (
	"context"
	"errors"
	"os"

	awsoperator "github.com/aws/karpenter-provider-aws/pkg/operator"
	"k8s.io/client-go/rest"
	controllerruntime "sigs.k8s.io/controller-runtime"
	karpoperator "sigs.k8s.io/karpenter/pkg/operator"
	"sigs.k8s.io/karpenter/pkg/operator/options"

	"github.com/cluster-orch/cluster-orch/pkg/cloudprovider"
	"github.com/cluster-orch/cluster-orch/pkg/controllers"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/rival"
)

func init() { autoscaler = runAutoscaler }

func runAutoscaler(until context.Context, args []string) error {
	os.Args = append(os.Args[:1:1], args...) // Karpenter parses them itself
	var guard *rival.Guard
	ctx, core := karpoperator.NewOperator(func(o *karpoperator.Options) {
		// Without a cluster, Karpenter fails by itself once it has answered --help.
		if config, err := controllerruntime.GetConfig(); err == nil {
			guard = rival.NewGuard(config)
			o.LeaderElectionConfig = rest.CopyConfig(config)
			o.LeaderElectionConfig.Wrap(guard.Gate)
		}
	})
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(until, stop)
	settings := options.FromContext(ctx)
	found, err := guard.Look(ctx, settings.LeaderElectionName)
	if err != nil {
		return err
	}
	if found.Reason == rival.HostedKarpenter || (found.Reason != "" && settings.DisableLeaderElection) {
		return errors.New(found.Message)
	}
	refused := make(chan error, 1)
	go func() {
		refused <- guard.Watch(ctx, settings.LeaderElectionName, core.Elected())
		stop()
	}()
	running, op := awsoperator.NewOperator(ctx, core)
	op.WithControllers(running, controllers.New(running, op, cloudprovider.New(running, op))...).Start(running)
	stop()
	return <-refused
}
