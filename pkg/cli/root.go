// Package cli holds the flags and wiring of the cluster-orch command.
package cli

import "github.com/spf13/cobra"

// NewCommand returns the cluster-orch command with all its subcommands.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "cluster-orch",
		Short:         "Plan, try and run Cluster Orchestrator, a price-aware node autoscaler for AWS",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(newPlanCommand(), newSimulateCommand(), newCatalogCommand(), newDemoCommand(), newSandboxCommand(), newDashboardCommand(), newReportCommand(), newBackupCommand())
	return root
}
