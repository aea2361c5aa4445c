// Command cluster-orch-autoscaler runs one of Cluster Orchestrator's roles in a cluster.
// Built with -tags coexist, it has no autoscaler.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/cluster-orch/cluster-orch/pkg/operator"
)

const usage = `Usage: cluster-orch-autoscaler ROLE [flags]

"ROLE --help" lists the flags. The roles:

  operator      cluster schedules and VPA rules; beside another Karpenter, also the pod evictor and the shadow plan
  distributor   the split between spot and on-demand
  telemetry     the cost history, the dashboard and its API
  setup         create and upgrade CRDs, and the first NodePools, before an install
  cleanup       restore what the operator and the distributor have changed, before they are removed
`

var roles = map[string]func(context.Context, []string) error{
	"autoscaler": operator.RunAutoscaler, "operator": operator.RunOperator, "distributor": operator.RunDistributor,
	"telemetry": operator.RunTelemetry, "cleanup": operator.RunCleanup,
	"setup": operator.RunSetup,
}

func main() {
	if len(os.Args) < 2 || roles[os.Args[1]] == nil {
		fmt.Fprint(os.Stderr, usage)
		if operator.HasAutoscaler() {
			fmt.Fprintln(os.Stderr, "  autoscaler    launch and remove nodes, in place of Karpenter and with its flags")
		}
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	// The first signal asks the role to end. A second ends the process.
	context.AfterFunc(ctx, stop)
	if err := roles[os.Args[1]](ctx, os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "cluster-orch-autoscaler:", err)
		os.Exit(1)
	}
}
