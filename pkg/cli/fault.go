package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

// faultOption gives a fault's command some of its flags or arguments.
type faultOption func(*cobra.Command, *sandbox.Fault)

func newSandboxFaultCommand() *cobra.Command {
	var dir string
	parent := &cobra.Command{
		Use:   "fault --dir DIR",
		Short: "Make a running sandbox's AWS misbehave",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	parent.PersistentFlags().StringVar(&dir, "dir", "", "the sandbox's folder")
	cobra.CheckErr(parent.MarkPersistentFlagRequired("dir"))
	add := func(kind sandbox.FaultKind, short string, options ...faultOption) {
		fault := sandbox.Fault{Kind: kind}
		cmd := &cobra.Command{
			Use: string(kind), Short: short, Args: cobra.NoArgs,
			RunE: func(cmd *cobra.Command, _ []string) error { return sandbox.Inject(cmd.Context(), dir, fault) },
		}
		for _, option := range options {
			option(cmd, &fault)
		}
		parent.AddCommand(cmd)
	}
	add(sandbox.Interrupt, "Give a spot node its interruption notice, and terminate it after the warning", onNode, withWarning)
	add(sandbox.Rebalance, "Give a spot node a rebalance recommendation", onNode)
	add(sandbox.Maintenance, "Schedule maintenance for a node", onNode, withStart, clearable)
	add(sandbox.Reclaim, "Sell out spot pools and interrupt all their nodes", inPools, withWarning)
	add(sandbox.Shortage, "Sell out offerings", ofCapacityType, inPools, clearable)
	add(sandbox.Quota, "Limit the vCPUs that may run", ofCapacityType, clearable, withQuota)
	add(sandbox.Throttle, "Throttle every fleet request", withThrottling, clearable)
	add(sandbox.MissingRole, "Fail spot launches for want of the service-linked role", clearable)
	add(sandbox.Price, "Change an instance type's price", ofCapacityType, inPools, withPrice)
	return parent
}

func onNode(cmd *cobra.Command, f *sandbox.Fault) {
	cmd.Use, cmd.Args = cmd.Use+" NODE", cobra.ExactArgs(1)
	cmd.PreRun = func(_ *cobra.Command, args []string) { f.Node = args[0] }
}

func withWarning(cmd *cobra.Command, f *sandbox.Fault) {
	cmd.Flags().DurationVar(&f.After, "warning", fakeaws.DefaultWarning, "time from the notice until the instance ends")
}

func withStart(cmd *cobra.Command, f *sandbox.Fault) {
	cmd.Flags().DurationVar(&f.After, "in", 24*time.Hour, "time until the maintenance may start")
}

func clearable(cmd *cobra.Command, f *sandbox.Fault) {
	cmd.Flags().BoolVar(&f.Clear, "clear", false, "undo the fault")
}

func ofCapacityType(cmd *cobra.Command, f *sandbox.Fault) {
	cmd.Flags().StringVar(&f.CapacityType, "capacity-type", "", "spot or on-demand")
	cobra.CheckErr(cmd.MarkFlagRequired("capacity-type"))
}

func inPools(cmd *cobra.Command, f *sandbox.Fault) {
	cmd.Flags().StringVar(&f.Zone, "zone", "", "only this zone")
	cmd.Flags().StringVar(&f.InstanceType, "instance-type", "", "only this instance type")
}

func withQuota(cmd *cobra.Command, f *sandbox.Fault) {
	cmd.Flags().IntVar(&f.VCPUs, "vcpus", 0, "the quota")
	cmd.Flags().StringVar(&f.Group, "families", fakeaws.Standard, "the quota's group of families, such as g, p or inf")
	cmd.MarkFlagsOneRequired("vcpus", "clear")
	cmd.MarkFlagsMutuallyExclusive("vcpus", "clear")
}

func withThrottling(cmd *cobra.Command, f *sandbox.Fault) {
	cmd.Flags().BoolVar(&f.Inside200, "inside-200", false, "put the error in a successful reply, not in an HTTP 503")
}

func withPrice(cmd *cobra.Command, f *sandbox.Fault) {
	cmd.Flags().Float64Var(&f.Price, "hourly", 0, "the price in dollars an hour")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("hourly"), cmd.MarkFlagRequired("instance-type")))
}
