package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

// halfCycle is how long a swinging workload stays at each size.
const halfCycle = 5 * time.Minute

// swinging is what happened while the workload swung. The launch is left out.
type swinging struct {
	evictions, launches int
	averageCost         float64
	// unbound counts the pods that had no node at the end.
	unbound int
	moves   []string
}

// swing alternates between the shrunk and the full workload, and ends after a spell at full size.
func (r *run) swing(ctx context.Context) (*swinging, error) {
	start, before, evictions := time.Now(), r.sandbox.Bill(), r.sandbox.Evictions()
	var p sandbox.Progress
	for half := range 2 * r.swings {
		err := r.scale(ctx, lo.Ternary(half%2 == 0, r.workload.shrunk, r.workload.full))
		if err != nil {
			return nil, err
		}
		end := start.Add(time.Duration(half+1) * halfCycle)
		if p, err = r.sandbox.Await(ctx, func(p sandbox.Progress) bool {
			r.logProgress(p, time.Minute)
			return !p.At.Before(end)
		}); err != nil {
			return nil, err
		}
	}
	after, took := r.sandbox.Bill(), time.Since(start)
	return &swinging{
		evictions: r.sandbox.Evictions() - evictions, launches: len(after.Instances) - len(before.Instances),
		averageCost: (after.TotalCost - before.TotalCost) / took.Hours(),
		unbound:     p.Workloads.Wanted - p.Workloads.Bound + p.Daemons.Wanted - p.Daemons.Bound, moves: r.usage(ctx).moves,
	}, nil
}

func reportSwings(table io.Writer, runs []*run) {
	runs = lo.Filter(runs, func(r *run, _ int) bool { return r.swung != nil })
	if len(runs) == 0 {
		return
	}
	fmt.Fprintln(table, "\nWhile swinging")
	fmt.Fprintln(table, "CONFIGURATION\tAVERAGE $/HOUR\tFLOOR\tOVER FLOOR\tEVICTIONS\tLAUNCHES\tUNBOUND PODS\tMOVES")
	for _, r := range runs {
		s := r.swung
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%s\n", r.name, cost(s.averageCost, (r.workload.floor+r.workload.shrunkFloor)/2),
			s.evictions, s.launches, s.unbound, cmp.Or(strings.Join(s.moves, ", "), "-"))
	}
}
