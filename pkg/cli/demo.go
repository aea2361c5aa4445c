package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cluster-orch/cluster-orch/examples/demo"
	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox/fakeaws"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

const demoTimeout = 8 * time.Minute

func newDemoCommand() *cobra.Command {
	var stay bool
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Watch the autoscaler buy nodes for an example shop, and ride out spot faults, in a sandbox",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := sandboxContext(cmd.Context())
			defer stop()
			dir, err := os.MkdirTemp("", "cluster-orch-demo-")
			if err != nil {
				return err
			}
			if err := unlessInterrupted(ctx, runDemo(ctx, cmd.OutOrStdout(), dir, stay)); err != nil {
				return fmt.Errorf("%w\nAny logs are kept in %s", err, dir)
			}
			return os.RemoveAll(dir)
		},
	}
	cmd.Flags().BoolVar(&stay, "dashboard", term.IsTerminal(int(os.Stdout.Fd())), "serve the dashboard at the end, until interrupted; the default in a terminal")
	return cmd
}

func runDemo(untimed context.Context, out io.Writer, dir string, stay bool) error {
	ctx, cancel := context.WithTimeoutCause(untimed, demoTimeout, fmt.Errorf("not done after %s", demoTimeout))
	defer cancel()
	prices := catalog.BuiltIn()
	fmt.Fprintln(out, "Starting a real Kubernetes control plane, a fake AWS and the autoscaler. Nothing leaves this machine.")
	s, err := sandbox.Start(ctx, sandbox.Options{
		Dir: dir, Catalog: prices, Autoscaler: sandbox.ClusterOrch, Mode: sandbox.Full, BootTime: 3 * time.Second, PodStartTime: time.Second,
	})
	if err != nil {
		return err
	}
	defer s.Stop()
	bill, err := launchShop(ctx, out, s)
	if err != nil {
		return err
	}
	shop, err := snapshot.Read(ctx, snapshot.Sources{Paths: []string{"-"}, Stdin: strings.NewReader(demo.Shop)})
	if err != nil {
		return err
	}
	scenario, err := shop.Scenario(ctx, prices)
	if err != nil {
		return err
	}
	plan, err := planner.Solve(scenario.Input)
	if err != nil {
		return fmt.Errorf("finding the floor: %w", err)
	}
	stock, err := upstream.Solve(ctx, scenario.Input)
	if err != nil {
		return fmt.Errorf("running Karpenter's scheduler: %w", err)
	}
	if err := writeDemoResult(out, bill, plan.FloorHourlyCost, stock); err != nil {
		return err
	}
	if err := showSpot(ctx, out, s); err != nil {
		return err
	}
	return offerDashboard(untimed, out, s, stay)
}

func offerDashboard(ctx context.Context, out io.Writer, s *sandbox.Sandbox, stay bool) error {
	collector, err := s.Dashboard()
	if err != nil {
		return err
	}
	r, err := collector.Report(ctx, nil)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nThe collector has recorded $%.4f for this run, and the fake AWS has billed $%.4f.\n", r.Spend, s.Bill().TotalCost)
	if !stay {
		fmt.Fprintln(out, `To see the run in the dashboard, use "cluster-orch demo --dashboard".`)
		return nil
	}
	return showDashboard(ctx, out, collector, 0, false)
}

// launchShop returns the bill at the moment when all the example's pods run.
func launchShop(ctx context.Context, out io.Writer, s *sandbox.Sandbox) (fakeaws.Bill, error) {
	fmt.Fprint(out, "Applying examples/demo/shop.yaml.\n\n")
	start := time.Now()
	if err := s.Apply(ctx, demo.Shop); err != nil {
		return fakeaws.Bill{}, err
	}
	var last string
	var lastAt time.Time
	_, err := s.Await(ctx, func(p sandbox.Progress) bool {
		if line := demoProgress(p, len(s.AWS.Instances())); line != last && (p.AllRunning() || p.At.Sub(lastAt) >= time.Second) {
			fmt.Fprintf(out, "%4.0fs  %s\n", p.At.Sub(start).Seconds(), line)
			last, lastAt = line, p.At
		}
		return p.AllRunning()
	})
	return s.Bill(), err
}

func demoProgress(p sandbox.Progress, instances int) string {
	const width = 20
	pods := p.Workloads
	filled := width * pods.Bound / max(1, pods.Wanted)
	return fmt.Sprintf("[%-*s] %3d/%d pods bound, %3d running; %2d/%d nodes joined",
		width, strings.Repeat("#", filled), pods.Bound, pods.Wanted, pods.Running, p.Nodes, instances)
}

func writeDemoResult(out io.Writer, bill fakeaws.Bill, floor float64, stock planner.Plan) error {
	nodes := lo.Filter(bill.Instances, func(i fakeaws.BillLine, _ int) bool { return i.TerminatedAt == nil })
	byType := lo.GroupBy(nodes, func(i fakeaws.BillLine) string { return i.InstanceType })
	cost := func(name string) float64 {
		return lo.SumBy(byType[name], func(i fakeaws.BillLine) float64 { return i.HourlyCost })
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nTYPE\tNODES\t$/HOUR\tZONES")
	for _, name := range slices.SortedFunc(maps.Keys(byType), func(a, b string) int {
		return cmp.Or(cmp.Compare(cost(b), cost(a)), cmp.Compare(a, b))
	}) {
		zones := lo.UniqMap(byType[name], func(i fakeaws.BillLine, _ int) string { return i.Zone })
		slices.Sort(zones)
		fmt.Fprintf(table, "%s\t%d\t%.2f\t%s\n", name, len(byType[name]), cost(name), strings.Join(zones, " "))
	}
	above := func(cost float64) float64 { return 100 * (cost/floor - 1) }
	fmt.Fprintf(table, "\nCluster Orchestrator bought\t$%.2f/h\t%d nodes, %.0f%% above the floor\n", bill.HourlyCost, len(nodes), above(bill.HourlyCost))
	fmt.Fprintf(table, "Karpenter's scheduler would buy\t$%.2f/h\t%d nodes, %.0f%% above the floor, before any consolidation\n",
		stock.HourlyCost, len(stock.Claims), above(stock.HourlyCost))
	fmt.Fprintf(table, "The floor\t$%.2f/h\tif nodes could be bought in fractions; no plan costs less\n", floor)
	return table.Flush()
}
