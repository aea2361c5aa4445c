package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/go-logr/logr"
	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
)

func newSandboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Run a real control plane with fake nodes and a fake AWS on this machine",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newSandboxUpCommand(), newSandboxBillCommand(), newSandboxFaultCommand())
	return cmd
}

func newSandboxUpCommand() *cobra.Command {
	opts := sandbox.Options{AutoscalerEnv: map[string]string{}}
	cmd := &cobra.Command{
		Use:   "up --dir DIR",
		Short: "Start a sandbox, write DIR/kubeconfig once it is ready, and run until interrupted",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := sandboxContext(cmd.Context())
			defer stop()
			err := chooseMode(&opts, cmd.Flags().Changed("autoscaler"))
			if err != nil {
				return err
			}
			if opts.CatalogDir != "" {
				if opts.Catalog, err = catalog.Load(opts.CatalogDir); err != nil {
					return err
				}
			}
			s, err := sandbox.Start(ctx, opts)
			if err != nil {
				return unlessInterrupted(ctx, err)
			}
			defer s.Stop()
			fmt.Fprintf(cmd.OutOrStdout(), "The sandbox is ready, with %s and no NodePool. Ctrl-C stops it.\n"+
				"Logs are in %s.\n\n  export KUBECONFIG=%s\n", lo.Ternary(opts.Bare, "two nodes", `an EC2NodeClass "default"`), s.LogDir(), s.Kubeconfig())
			select {
			case <-ctx.Done():
				return nil
			case <-s.Done():
				return unlessInterrupted(ctx, s.Err())
			}
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&opts.Dir, "dir", "", "folder for the kubeconfig and the logs")
	flags.StringVar(&opts.CatalogDir, "catalog", "", "folder of saved AWS CLI replies (default: the built-in catalogue)")
	flags.StringVar((*string)(&opts.Autoscaler), "autoscaler", string(sandbox.ClusterOrch), "cluster-orch, karpenter or none")
	flags.StringVar((*string)(&opts.Mode), "mode", "", "full, or coexist for the add-ons beside stock Karpenter (default: full with cluster-orch, else no add-ons)")
	flags.Func("env", "a `NAME=VALUE` for the autoscaler, such as FEATURE_GATES=NodeOverlay=true; may be repeated", func(text string) error {
		name, value, ok := strings.Cut(text, "=")
		if !ok || name == "" {
			return errors.New("write it as NAME=VALUE")
		}
		opts.AutoscalerEnv[name] = value
		return nil
	})
	flags.BoolVar(&opts.Bare, "bare", false, "start as a new EKS cluster does, with two nodes and nothing installed, to try the chart with image.registry="+sandbox.Registry)
	flags.BoolVar(&opts.InterruptionQueue, "interruption-queue", false, "give the autoscaler an SQS queue of EC2's events")
	flags.BoolFunc("listener", "run the interrupt listener for each node (default: true with cluster-orch)", func(text string) error {
		on, err := strconv.ParseBool(text)
		opts.Listener = &on
		return err
	})
	flags.DurationVar(&opts.BootTime, "boot-time", 2*time.Second, "time from an instance's launch until its node registers")
	flags.DurationVar(&opts.PodStartTime, "pod-start-time", 0, "time from a pod's binding until it is ready")
	flags.DurationVar(&opts.PodStopTime, "pod-stop-time", 0, "time from a pod's deletion until it is gone, at most its grace period")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	return cmd
}

// chooseMode fills in whichever of the mode and the autoscaler was not given.
func chooseMode(opts *sandbox.Options, autoscalerGiven bool) error {
	switch ours := opts.Autoscaler == sandbox.ClusterOrch; {
	case opts.Bare && (autoscalerGiven || opts.Mode != ""):
		return errors.New("--bare goes with neither --autoscaler nor --mode")
	case opts.Bare:
		opts.Autoscaler = sandbox.None
	case opts.Mode == "" && ours:
		opts.Mode = sandbox.Full
	case opts.Mode == sandbox.Coexist && !autoscalerGiven:
		opts.Autoscaler = sandbox.Karpenter
	case opts.Mode == sandbox.Coexist && ours, opts.Mode == sandbox.Full && opts.Autoscaler == sandbox.Karpenter:
		return fmt.Errorf("--mode %s does not go with --autoscaler %s; leave one out", opts.Mode, opts.Autoscaler)
	}
	return nil
}

// sandboxContext ends on a signal. It also silences the Kubernetes client
// libraries, since the sandbox returns its errors.
func sandboxContext(ctx context.Context) (context.Context, context.CancelFunc) {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	return signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
}

func unlessInterrupted(ctx context.Context, err error) error {
	select {
	case <-ctx.Done():
		return nil
	default:
		return err
	}
}

func newSandboxBillCommand() *cobra.Command {
	var dir, output string
	cmd := &cobra.Command{
		Use:   "bill --dir DIR",
		Short: "Print what the sandbox's instances cost",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if output != "table" && output != "json" {
				return fmt.Errorf("there is no output format %q; choose table or json", output)
			}
			bill, err := sandbox.ReadBill(cmd.Context(), dir)
			if err != nil {
				return err
			}
			if output == "table" {
				return writeBill(cmd.OutOrStdout(), bill)
			}
			encoder := json.NewEncoder(cmd.OutOrStdout())
			encoder.SetIndent("", "  ")
			return encoder.Encode(bill)
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "the sandbox's folder")
	cmd.Flags().StringVarP(&output, "output", "o", "table", "table or json")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	return cmd
}

func writeBill(out io.Writer, bill fakeaws.Bill) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "INSTANCE\tTYPE\tZONE\tCAPACITY\tSTATE\tLAUNCHED")
	for _, i := range bill.Instances {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", i.ID, i.InstanceType, i.Zone, i.CapacityType, i.State, i.LaunchedAt.Format(time.RFC3339))
	}
	fmt.Fprintf(table, "\n$%.4f an hour, $%.4f so far\n", bill.HourlyCost, bill.TotalCost)
	return table.Flush()
}
