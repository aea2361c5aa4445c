// Package cli holds the flags and wiring of the cluster-orch command.
package cli

import (
	"github.com/spf13/cobra"

	"github.com/cluster-orch/cluster-orch/charts"
)

// NewCommand returns the cluster-orch command with all its subcommands.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "cluster-orch",
		Short:         "Plan, try and run Cluster Orchestrator, a price-aware node autoscaler for AWS",
		Version:       charts.Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newPlanCommand(), newSimulateCommand(), newCatalogCommand(), newDemoCommand(), newSandboxCommand(), newDashboardCommand(), newReportCommand(), newBackupCommand())
	root.AddCommand(append(newInstallCommands(), newNodePoolCommand())...)
	return root
}
