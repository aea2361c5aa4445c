package main

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

// result has nil for each phase that was not finished.
type result struct {
	name            string
	launched        *launch
	settled, shrunk *rest
}

// launch is the cluster when its pods are first bound.
type launch struct {
	sandbox.Progress
	planned                  float64
	workloadsBound, allBound time.Duration
	memory                   int64
}

// rest is the cluster after consolidation.
type rest struct {
	sandbox.Progress
	evictions int // over the whole run
	took      time.Duration
	moving    bool
	memory    int64
}

func report(out io.Writer, w *workload, results []*result) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nAt launch (floor $%.2f/h)\n", w.floor)
	fmt.Fprintln(table, "CONFIGURATION\t$/HOUR\tOVER FLOOR\tPLANNED\tNODES\tWORKLOADS BOUND\tALL BOUND\tPEAK MEMORY")
	for _, r := range results {
		l := r.launched
		if l == nil {
			continue
		}
		planned := lo.Ternary(l.planned > 0, fmt.Sprintf("%.2f", l.planned), "-")
		allBound := lo.Ternary(l.AllBound(), fmt.Sprintf("%.1fs", l.allBound.Seconds()),
			fmt.Sprintf("no: %d DaemonSet pods wait", l.Daemons.Wanted-l.Daemons.Bound))
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%.1fs\t%s\t%d MiB\n",
			r.name, cost(l.HourlyCost, w.floor), planned, l.Nodes, l.workloadsBound.Seconds(), allBound, l.memory>>20)
	}
	reportRest(table, "Settled", w.floor, results, func(r *result) *rest { return r.settled })
	reportRest(table, "Shrunk and settled", w.shrunkFloor, results, func(r *result) *rest { return r.shrunk })
	return table.Flush()
}

func reportRest(table io.Writer, title string, floor float64, results []*result, phase func(*result) *rest) {
	results = lo.Filter(results, func(r *result, _ int) bool { return phase(r) != nil })
	if len(results) == 0 {
		return
	}
	fmt.Fprintf(table, "\n%s (floor $%.2f/h)\n", title, floor)
	fmt.Fprintln(table, "CONFIGURATION\t$/HOUR\tOVER FLOOR\tNODES\tEVICTIONS SO FAR\tUNBOUND PODS\tLAST CHANGE\tPEAK MEMORY")
	for _, r := range results {
		p := phase(r)
		unbound := p.Workloads.Wanted - p.Workloads.Bound + p.Daemons.Wanted - p.Daemons.Bound
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%s%s\t%d MiB\n", r.name, cost(p.HourlyCost, floor), p.Nodes, p.evictions, unbound,
			p.took.Round(time.Second), lo.Ternary(p.moving, ", still moving", ""), p.memory>>20)
	}
}

func cost(hourly, floor float64) string {
	return fmt.Sprintf("%.2f\t%+.1f%%", hourly, 100*(hourly/floor-1))
}
