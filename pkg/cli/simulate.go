package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/cluster-orch/cluster-orch/examples/simulate"
	"github.com/cluster-orch/cluster-orch/pkg/dashboard"
	"github.com/cluster-orch/cluster-orch/pkg/replay"
)

var simulateFormats = map[string]func(replay.Report, io.Writer) error{"table": replay.Report.WriteTable, "json": replay.Report.WriteJSON, "html": replay.Report.WriteHTML}

type simulateOptions struct {
	planOptions
	demand, spotTrace string
	seed              uint64
	length            time.Duration
	sizeCap           int64
}

func newSimulateCommand() *cobra.Command {
	var o simulateOptions
	cmd := &cobra.Command{
		Use:   "simulate [-f FILE... --demand CSV]",
		Short: "Replay days of demand on virtual time, and add up the bill",
		Long: `Simulate scales workloads by a demand file and runs the autoscaler's own decisions against
models of kube-scheduler and EC2. It needs no cluster. With no files it replays a bundled example.`,
		Example: "  cluster-orch simulate --compare\n  cluster-orch simulate -f ./manifests --demand week.csv --compare -o html > week.html",
		RunE: func(cmd *cobra.Command, args []string) error {
			o.sources.Paths, o.sources.Stdin = append(o.sources.Paths, args...), cmd.InOrStdin()
			return o.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	o.addInputFlags(cmd.Flags())
	flags := cmd.Flags()
	flags.StringVar(&o.demand, "demand", "", `a CSV file with a column "minute", and for each workload its share of the replicas`)
	flags.StringVar(&o.spotTrace, "spot-trace", "", "a CSV file of spot capacity over time (default: each pool is reclaimed once in ten days)")
	flags.BoolVar(&o.compare, "compare", false, "also run Karpenter, with defaults and tuned, which takes far longer")
	flags.Int64Var(&o.sizeCap, "size-cap", 0, "the most vCPUs of tuned Karpenter's nodes (default: the cap that does best at the start of the demand)")
	flags.Func("for", "replay only this `length` of the demand, such as 12h or 2d", func(text string) (err error) {
		o.length, err = dashboard.ParseDuration(text)
		return err
	})
	flags.Uint64Var(&o.seed, "seed", 1, "draws the interruptions, and the scheduler's ties")
	flags.StringVarP(&o.output, "output", "o", "table", "table, json or html")
	return cmd
}

func readFile[T any](path string, read func(string, io.Reader) (T, error)) (T, error) {
	file, err := os.Open(path)
	if err != nil {
		return lo.Empty[T](), err
	}
	defer file.Close()
	return read(path, file)
}

func (o *simulateOptions) prepare(ctx context.Context) (*replay.Replay, error) {
	setup := replay.Setup{Seed: o.seed, Start: time.Now().UTC().Truncate(7*24*time.Hour).AddDate(0, 0, 7)}
	var err error
	switch bundled := len(o.sources.Paths) == 0; {
	case o.sizeCap < 0 || o.sizeCap > 0 && !o.compare:
		err = errors.New("--size-cap is for tuned Karpenter; give a number of vCPUs, with --compare")
	case bundled != (o.demand == ""):
		err = errors.New("give both -f and --demand, or neither for the bundled example")
	case bundled:
		o.sources.Paths, o.sources.Stdin = []string{"-"}, strings.NewReader(simulate.Workloads)
		setup.Demand, err = replay.ReadDemand("the example", strings.NewReader(simulate.Demand))
	default:
		setup.Demand, err = readFile(o.demand, replay.ReadDemand)
	}
	if err == nil && o.spotTrace != "" {
		setup.Spot, err = readFile(o.spotTrace, replay.ReadSpotTrace)
	}
	if err != nil {
		return nil, err
	}
	objects, prices, err := o.read(ctx)
	if err != nil {
		return nil, err
	}
	scenario, err := objects.Scenario(ctx, prices)
	if err != nil {
		return nil, err
	} else if len(scenario.Static) > 0 {
		return nil, fmt.Errorf("NodePool %q: spec.replicas: a static NodePool cannot be replayed; leave it out", scenario.Static[0].NodePool)
	}
	setup.Input, setup.Settings, setup.DisruptionBudgets = scenario.Input, scenario.Settings, objects.DisruptionBudgets
	setup.Demand = setup.Demand.Cut(lo.CoalesceOrEmpty(o.length, setup.Demand.Length))
	r, err := replay.New(setup)
	if err != nil {
		return nil, err
	}
	if r.Notes = append(r.Notes, scenario.Notes...); prices.SpotEstimated {
		r.Notes = append(r.Notes, "Any spot prices are estimates. Give --catalog for real ones.")
	}
	for _, skipped := range scenario.Skipped {
		r.Notes = append(r.Notes, fmt.Sprintf("%d %s object(s) left out: %s.", skipped.Count, skipped.Kind, skipped.Reason))
	}
	return r, nil
}

func (o *simulateOptions) run(ctx context.Context, out, status io.Writer) error {
	write, ok := simulateFormats[o.output]
	if !ok {
		return fmt.Errorf("--output: %q is not a format; use table, json or html", o.output)
	}
	r, err := o.prepare(ctx)
	if err != nil {
		return err
	}
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // a replay keeps little and allocates much
	sides := lo.Ternary(o.compare, []replay.Side{replay.ClusterOrch, replay.Karpenter, replay.Tuned(o.sizeCap)}, []replay.Side{replay.ClusterOrch})
	runs, done := make([]replay.Run, len(sides)), make([]atomic.Int64, len(sides))
	group, ctx := errgroup.WithContext(ctx)
	for i, side := range sides {
		group.Go(func() (err error) {
			if side == replay.Tuned(0) {
				side, err = r.Tune(ctx)
			}
			if err == nil {
				runs[i], err = r.Run(ctx, side, func(d time.Duration) { done[i].Add(int64(d)) })
			}
			return err
		})
	}
	shown := lo.Async0(func() {
		_ = wait.PollUntilContextCancel(ctx, 5*time.Second, true, func(context.Context) (bool, error) { // it ends with the runs
			fmt.Fprintf(status, "Replaying %.5g hour(s): %s\n", r.Demand.Length.Hours(), strings.Join(lo.Map(sides, func(side replay.Side, i int) string {
				return fmt.Sprintf("%s %.0f%%", side.Name, 100*float64(done[i].Load())/float64(r.Demand.Length))
			}), ", "))
			return false, nil
		})
	})
	err = group.Wait()
	if <-shown; err != nil {
		return err
	}
	return write(replay.Report{Hours: r.Demand.Length.Hours(), Seed: o.seed, Runs: runs, Notes: r.Notes, Floor: r.Floor}, out)
}
