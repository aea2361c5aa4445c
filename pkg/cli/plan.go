package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/samber/lo"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/report"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
	"github.com/cluster-orch/cluster-orch/pkg/upstream"
)

var planFormats = map[string]func(*report.Report, io.Writer) error{
	"table":    (*report.Report).WriteTable,
	"json":     (*report.Report).WriteJSON,
	"markdown": (*report.Report).WriteMarkdown,
}

type planOptions struct {
	sources                           snapshot.Sources
	cluster                           bool
	kubeconfig, kubeContext           string
	catalogDir, output, explain       string
	compare                           bool
	whatIf, commitments               []string
	ignorePreferences, relaxMinValues bool
	movesTimeout                      time.Duration
}

func newPlanCommand() *cobra.Command {
	var o planOptions
	cmd := &cobra.Command{
		Use:   "plan (-f FILE... | --cluster)",
		Short: "Show the nodes that would be bought for some workloads, and their cost",
		Long: `Plan reads workloads and NodePools and prices them on new nodes. It changes nothing.
Given running nodes and their pods, it also shows what they cost and which moves would pay.

The exit status is 0 if every pod is placed, 1 for bad input and 2 if some pods fit nowhere.`,
		Example: `  cluster-orch plan -f examples/shop --compare
  helm template ./chart | cluster-orch plan -f - -f nodepools.yaml -o markdown
  cluster-orch plan --cluster --catalog ./eu-west-1 --what-if spot,arm64`,
		RunE: func(cmd *cobra.Command, args []string) error {
			// A shell glob after -f leaves all but its first file as arguments.
			o.sources.Paths, o.sources.Stdin = append(o.sources.Paths, args...), cmd.InOrStdin()
			// Neither the planner nor a read of standard input can be cancelled, and neither needs cleaning up.
			select {
			case err := <-lo.Async(func() error { return o.run(cmd.Context(), cmd.OutOrStdout()) }):
				return err
			case <-cmd.Context().Done():
				return context.Cause(cmd.Context())
			}
		},
	}
	flags := cmd.Flags()
	o.addInputFlags(flags)
	flags.BoolVar(&o.cluster, "cluster", false, "read all namespaces of the current cluster; files replace objects of the same name")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "the kubeconfig to use; implies --cluster")
	flags.StringVar(&o.kubeContext, "context", "", "the kubeconfig context to use; implies --cluster")
	flags.StringVarP(&o.output, "output", "o", "table", "table, json or markdown")
	flags.BoolVar(&o.compare, "compare", false, "also run Karpenter's scheduler, which takes minutes for tens of thousands of pods")
	flags.StringVar(&o.explain, "explain", "", "say why a workload, given as [namespace/][Kind/]name, is where it is")
	flags.StringSliceVar(&o.whatIf, "what-if", nil, "also price NodePools that allow spot, arm64 or families (more of them)")
	flags.BoolVar(&o.ignorePreferences, "ignore-preferences", false, "plan as with Karpenter's PREFERENCE_POLICY=Ignore")
	flags.BoolVar(&o.relaxMinValues, "relax-min-values", false, "plan as with Karpenter's MIN_VALUES_POLICY=BestEffort")
	flags.DurationVar(&o.movesTimeout, "moves-timeout", 20*time.Second, "start no further search for moves after this long; 0 leaves running nodes out")
	return cmd
}

func (o *planOptions) addInputFlags(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&o.sources.Paths, "filename", "f", nil, "a file or folder of manifests, or - for standard input; may be repeated")
	flags.StringVarP(&o.sources.Namespace, "namespace", "n", "default", "the namespace of manifests that name none")
	flags.StringVar(&o.catalogDir, "catalog", "", `a folder from "catalog save" (default: built-in us-east-1)`)
	flags.StringArrayVar(&o.commitments, "commitments", nil, "Reserved Instances and Savings Plans, as a ClusterOrchestratorConfig or AWS CLI replies; a file or folder, may be repeated")
}

func (o *planOptions) run(ctx context.Context, out io.Writer) error {
	write, ok := planFormats[o.output]
	if !ok {
		return fmt.Errorf("--output: %q is not a format; use table, json or markdown", o.output)
	}
	changes, err := lo.MapErr(lo.Uniq(o.whatIf), func(name string, _ int) (snapshot.Change, error) { return snapshot.ParseChange(name) })
	if err != nil {
		return fmt.Errorf("--what-if: %w", err)
	}
	if o.movesTimeout < 0 {
		return fmt.Errorf("--moves-timeout: %s is negative; write 0 or more, such as 1m", o.movesTimeout)
	}
	objects, prices, err := o.read(ctx)
	if err != nil {
		return err
	}
	scenario, err := objects.Scenario(ctx, prices)
	if err != nil {
		return err
	}
	scenario.Input.IgnorePreferences, scenario.Input.RelaxMinValues = o.ignorePreferences, o.relaxMinValues
	plan, took, err := timePlan(ctx, upstream.Complete, scenario.Input)
	if err != nil {
		return err
	}
	r := report.New(scenario, prices, plan, took)
	if err := o.addExtras(ctx, r, scenario, changes); err != nil {
		return err
	}
	if err := o.addToday(ctx, r, objects, scenario, prices); err != nil {
		return err
	}
	if err := write(r, out); err != nil {
		return err
	}
	return lo.Ternary(len(r.Unplaced) > 0, ErrUnplaced, nil)
}

func (o *planOptions) read(ctx context.Context) (*snapshot.Snapshot, *catalog.Catalog, error) {
	if o.cluster || o.kubeconfig != "" || o.kubeContext != "" {
		config, err := clusterConfig(o.kubeconfig, o.kubeContext)
		if err != nil {
			return nil, nil, err
		}
		o.sources.Cluster = config
	} else if len(o.sources.Paths) == 0 {
		return nil, nil, errors.New("there is nothing to plan; give manifests with -f FILE, or read a cluster with --cluster")
	}
	var prices *catalog.Catalog
	var loading errgroup.Group
	loading.Go(func() (err error) {
		prices, err = openCatalog(o.catalogDir)
		return err
	})
	objects, err := snapshot.Read(ctx, o.sources)
	if err := errors.Join(err, loading.Wait()); err != nil {
		return nil, nil, err
	}
	if len(o.commitments) > 0 {
		if err := objects.ReadCommitments(ctx, prices, o.sources.Stdin, o.commitments...); err != nil {
			return nil, nil, fmt.Errorf("--commitments: %w", err)
		}
	}
	return objects, prices, nil
}

func (o *planOptions) addToday(ctx context.Context, r *report.Report, objects *snapshot.Snapshot, scenario *snapshot.Scenario, prices *catalog.Catalog) error {
	if o.movesTimeout == 0 {
		return nil
	}
	today, err := objects.Today(ctx, scenario, prices, time.Now())
	if r.Notes = append(r.Notes, today.Notes...); today.Cluster == nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, o.movesTimeout)
	defer cancel()
	outlook, err := fleet.Forecast(ctx, today.Cluster, today.ListPrices)
	if err != nil {
		return fmt.Errorf("looking for moves: %w; --moves-timeout 0 plans without them", err)
	}
	r.Today = report.TodayOf(outlook)
	return nil
}

func (o *planOptions) addExtras(ctx context.Context, r *report.Report, scenario *snapshot.Scenario, changes []snapshot.Change) (err error) {
	if o.explain != "" {
		if r.Explanation, err = report.Explain(scenario.Input, o.explain); err != nil {
			return fmt.Errorf("--explain: %w", err)
		}
	}
	variants := lo.Chunk(changes, 1)
	if len(changes) > 1 {
		variants = append(variants, changes)
	}
	for _, allow := range variants {
		plan, took, err := timePlan(ctx, upstream.Complete, snapshot.WhatIf(scenario.Input, allow...))
		if err != nil {
			return err
		}
		r.WhatIf = append(r.WhatIf, report.WhatIf{Allow: allow, Outcome: report.OutcomeOf(scenario, plan, took)})
	}
	if o.compare {
		plan, took, err := timePlan(ctx, upstream.Solve, scenario.Input)
		if err != nil {
			return err
		}
		r.Karpenter = new(report.OutcomeOf(scenario, plan, took))
	}
	return nil
}

func timePlan(ctx context.Context, solve func(context.Context, planner.Input) (planner.Plan, error), in planner.Input) (planner.Plan, time.Duration, error) {
	start := time.Now()
	plan, err := solve(ctx, in)
	return plan, time.Since(start), err
}
