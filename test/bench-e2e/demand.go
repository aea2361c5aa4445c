package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/replay"
	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

// compareWithSimulation plays the demand on each run's sandbox, and then replays it on virtual time.
func compareWithSimulation(ctx context.Context, runs []*run) error {
	file, err := os.Open(runs[0].demand)
	if err != nil {
		return err
	}
	defer file.Close()
	demand, err := replay.ReadDemand(file.Name(), file)
	if err != nil {
		return err
	}
	rows := make([]string, len(runs))
	var group errgroup.Group
	group.SetLimit(lo.Ternary(runs[0].parallel, -1, 1))
	for i, r := range runs {
		group.Go(func() (err error) {
			if rows[i], err = r.playBothWays(ctx, demand.Cut(r.length)); err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
			return nil
		})
	}
	err = group.Wait()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nCONFIGURATION\tFLOOR\tBILL\tSIMULATED\tDIFFERENCE\tEVICTIONS\tSIMULATED\tLAUNCHES\tSIMULATED")
	for _, row := range lo.Compact(rows) {
		fmt.Fprintln(table, row)
	}
	return errors.Join(err, table.Flush())
}

func (r *run) playBothWays(ctx context.Context, demand replay.Demand) (row string, err error) {
	plan, err := replay.New(replay.Setup{Input: r.workload.input, Demand: demand, Settings: fleet.DefaultSettings(), Seed: 1, Start: time.Now().Truncate(time.Hour)})
	if err != nil {
		return "", err
	}
	played, err := r.play(ctx, plan)
	if err != nil {
		return "", err
	}
	side := lo.Ternary(r.launcher == sandbox.Karpenter, replay.Karpenter, replay.ClusterOrch)
	if r.tuned {
		side = replay.Tuned(int64(r.mostCPUs(plan.Input.Pools[0].NodePool)))
	}
	simulated, err := plan.Run(ctx, side, nil)
	return fmt.Sprintf("%s\t%.3f\t%.3f\t%.3f\t%+.1f%%\t%d\t%d\t%d\t%d", r.name, simulated.FloorCost, played.Cost, simulated.Cost,
		100*(simulated.Cost/played.Cost-1), played.Evictions, simulated.Evictions, played.Launches, simulated.Launches), err
}

// play scales the Deployments step by step. The NodePools come after the first, so that nothing is bought for the manifest's replicas.
func (r *run) play(ctx context.Context, plan *replay.Replay) (replay.Run, error) {
	if err := r.open(ctx, r.options()); err != nil {
		return replay.Run{}, err
	}
	defer r.stop()
	scale := func(step int) error {
		replicas := map[types.NamespacedName]int{}
		for i, g := range plan.Input.Groups {
			if key, ok := deploymentOf(g); ok {
				replicas[key] = plan.Replicas[step][i]
			}
		}
		return r.scale(ctx, replicas)
	}
	if err := errors.Join(r.sandbox.ApplyFiles(ctx, r.settings.workload), scale(0), r.preparePools(ctx)); err != nil {
		return replay.Run{}, err
	}
	start := time.Now()
	for step := range plan.Demand.Steps {
		if err := scale(step); err != nil {
			return replay.Run{}, err
		}
		if _, err := r.sandbox.Await(ctx, func(p sandbox.Progress) bool {
			r.logProgress(p, time.Minute)
			return p.At.Sub(start) >= plan.Demand.End(step)
		}); err != nil {
			return replay.Run{}, err
		}
	}
	bill := r.sandbox.Bill()
	return replay.Run{Cost: bill.TotalCost, Evictions: r.sandbox.Evictions(), Launches: len(bill.Instances)}, nil
}
