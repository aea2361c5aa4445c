package operator

import (
	"context"
	"flag"
	"os"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cluster-orch/cluster-orch/pkg/controllers/cleanup"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/setup"
)

// RunSetup prepares the cluster for an install or an upgrade, and returns.
func RunSetup(ctx context.Context, args []string) error {
	flags, o := flag.NewFlagSet("setup", flag.ExitOnError), setup.Options{Defaults: os.Getenv("DEFAULTS")}
	flags.BoolVar(&o.Full, "full", false, "the autoscaler is to run, so stop if it could not read the cluster's NodePools")
	flags.BoolVar(&o.CRDs, "crds", false, "create and upgrade Cluster Orchestrator's CRDs")
	flags.BoolVar(&o.KarpenterCRDs, "karpenter-crds", false, "with --full, also Karpenter's")
	flags.BoolVar(&o.EnableVPA, "enable-vpa", false, "switch VPA rules on")
	return once(flags, args, func(live client.Client) error { return setup.Run(ctx, live, o) })
}

// RunCleanup restores what Cluster Orchestrator has changed, and returns.
func RunCleanup(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("cleanup", flag.ExitOnError)
	removed := flags.Bool("after-removal", false, "wait until the chart's pods are gone, and then also undo the autoscaler's holds and moves")
	return once(flags, args, func(live client.Client) error {
		if *removed {
			if err := cleanup.Release(ctx, live, cleanup.Workloads...); err != nil {
				return err
			}
			return cleanup.Restore(ctx, live)
		}
		err := cleanup.Run(ctx, live)
		if err == nil {
			log.Log.Info("restored everything, and left the ClusterOrchestratorConfig disabled")
		}
		return err
	})
}

func once(flags *flag.FlagSet, args []string, run func(client.Client) error) error {
	config, err := connect(flags, args)
	if err != nil {
		return err
	}
	live, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	return run(live)
}
