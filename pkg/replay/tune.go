package replay

import (
	"context"
	"time"

	"github.com/samber/lo"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// Each size cap is tried on a share of the demand, and on at least shortestTrial. Small caps do best at first, since they launch better.
const trialShare, shortestTrial = 7, 2 * time.Hour

// Tuned is Karpenter with spot-to-spot consolidation on, and a size cap.
func Tuned(sizeCap int64) Side {
	return Side{Name: "karpenter-tuned", Karpenter: true, SpotToSpot: true, SizeCap: sizeCap}
}

// Tune returns the tuned side whose cap gives the lowest bill at the start of the demand. No cap may leave a pod without a type that holds it.
func (r *Replay) Tune(ctx context.Context) (Side, error) {
	setup := r.Setup
	setup.Demand = setup.Demand.Cut(max(shortestTrial, setup.Demand.Length/trialShare))
	short, err := New(setup)
	if err != nil {
		return Side{}, err
	}
	var best Run
	var unplaced int
	for _, sizeCap := range []int64{0, 64, 32, 16, 8} {
		plan, err := planner.Solve(capped(r.Input, sizeCap))
		left := lo.SumBy(plan.Unplaced, func(u planner.Unplaced) int { return u.Count })
		if sizeCap == 0 {
			unplaced = left
		} else if err != nil || left > unplaced {
			break
		}
		run, err := short.Run(ctx, Tuned(sizeCap), nil)
		if err != nil {
			return Side{}, err
		} else if sizeCap == 0 || run.Cost < best.Cost {
			best = run
		}
	}
	return best.Side, nil
}

func capped(in planner.Input, vCPUs int64) planner.Input {
	in.Pools = lo.Map(in.Pools, func(pool planner.Pool, _ int) planner.Pool {
		pool.InstanceTypes = lo.Filter(pool.InstanceTypes, func(it *cloudprovider.InstanceType, _ int) bool {
			return vCPUs == 0 || it.Capacity.Cpu().Value() <= vCPUs
		})
		return pool
	})
	return in
}
