package cli

import (
	"fmt"
	"strings"

	"github.com/samber/lo"
	"github.com/spf13/cobra"

	"github.com/cluster-orch/cluster-orch/charts"
	"github.com/cluster-orch/cluster-orch/pkg/nodepool"
)

// nodePoolFields are the values of charts/nodepool, which has their defaults.
var nodePoolFields = map[string]string{
	"nodeclass_ref":       "an existing EC2NodeClass",
	"pool_type":           "service, workstation-cpu, workstation-arm64 or workstation-gpu",
	"availability_zone":   "one zone (default: all)",
	"capacity_type":       "spot or on-demand",
	"instance_categories": "with commas between; empty for any",
	"instance_types":      "with commas between; empty for any",
	"cpu_limit":           "the most vCPUs of all its nodes together",
	"memory_limit":        "the most memory of all its nodes together",
	"weight":              "1 to 100; the higher wins",
	"min_cpu":             "the fewest vCPUs that a node may have",
}

func newNodePoolCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "nodepool NAME --nodeclass-ref CLASS",
		Short:   "Print a NodePool from a few fields, after checking that it can launch something",
		Example: "  cluster-orch nodepool render --nodeclass-ref default --pool-type workstation-cpu | kubectl apply -f -",
		Args:    cobra.ExactArgs(1),
	}
	flags, defaults := cmd.Flags(), charts.NodePool().Values
	given := lo.MapValues(nodePoolFields, func(usage, field string) *string {
		return flags.String(strings.ReplaceAll(field, "_", "-"), fmt.Sprint(defaults[field]), usage)
	})
	catalogDir, unchecked := flags.String("catalog", "", `a folder from "catalog save" (default: built-in us-east-1)`), flags.Bool("no-check", false, "print it whatever the catalogue says")
	cobra.CheckErr(cmd.MarkFlagRequired("nodeclass-ref"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		fields := lo.MapValues(given, func(text *string, _ string) string { return *text })
		manifest, err := nodepool.Render(args[0], fields)
		if err != nil {
			return err
		}
		prices, err := openCatalog(*catalogDir)
		if err != nil {
			return err
		}
		if zone := fields["availability_zone"]; !*unchecked {
			elsewhere := *catalogDir == "" && zone != "" && !strings.HasPrefix(zone, prices.Region)
			if elsewhere {
				fmt.Fprintf(cmd.ErrOrStderr(), "The zone %s is not checked, since the built-in catalogue is of %s. --catalog takes another.\n", zone, prices.Region)
			}
			if err := nodepool.Check(cmd.Context(), manifest, prices, fields["pool_type"] == "workstation-gpu", elsewhere); err != nil {
				return fmt.Errorf("%w\nFor types that the catalogue lacks, pass --catalog or --no-check", err)
			}
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), manifest)
		return err
	}
	return cmd
}
