// Command cluster-orch-autoscaler runs Cluster Orchestrator in a cluster.
package main

import (
	"fmt"
	"os"
	"slices"

	"github.com/cluster-orch/cluster-orch/pkg/operator"
)

const usage = `Usage: cluster-orch-autoscaler autoscaler [flags]

The flags and the environment are Karpenter's; "autoscaler --help" lists them.
`

func main() {
	if len(os.Args) < 2 || os.Args[1] != "autoscaler" {
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
	// Karpenter parses os.Args itself, and would stop at the role's name.
	os.Args = slices.Delete(os.Args, 1, 2)
	operator.RunAutoscaler()
}
