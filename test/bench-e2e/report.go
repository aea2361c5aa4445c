package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/sandbox"
)

// result has nil for each phase that was not finished.
type result struct {
	launched        *launch
	settled, shrunk *rest
	swung           *swinging
}

// launch is the cluster when its pods are first bound.
type launch struct {
	sandbox.Progress
	planned                  float64
	workloadsBound, allBound time.Duration
	usage
}

// rest is the cluster after consolidation.
type rest struct {
	sandbox.Progress
	evictions int // over the whole run
	took      time.Duration
	moving    bool
	usage
}

func report(out io.Writer, runs []*run) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nAt launch")
	fmt.Fprintln(table, "CONFIGURATION\t$/HOUR\tFLOOR\tOVER FLOOR\tPLANNED\tNODES\tWORKLOADS BOUND\tALL BOUND")
	for _, r := range runs {
		l := r.launched
		if l == nil {
			continue
		}
		planned := lo.Ternary(l.planned > 0, fmt.Sprintf("%.2f", l.planned), "-")
		allBound := lo.Ternary(l.AllBound(), fmt.Sprintf("%.1fs", l.allBound.Seconds()),
			fmt.Sprintf("no: %d DaemonSet pods wait", l.Daemons.Wanted-l.Daemons.Bound))
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%.1fs\t%s\n",
			r.name, cost(l.HourlyCost, r.workload.floor), planned, l.Nodes, l.workloadsBound.Seconds(), allBound)
	}
	reportRest(table, "Settled", runs, func(r *run) (*rest, float64) { return r.settled, r.workload.floor })
	reportRest(table, "Shrunk and settled", runs, func(r *run) (*rest, float64) { return r.shrunk, r.workload.shrunkFloor })
	reportSwings(table, runs)
	reportUsage(table, runs)
	return table.Flush()
}

func reportRest(table io.Writer, title string, runs []*run, phase func(*run) (p *rest, floor float64)) {
	runs = lo.Filter(runs, func(r *run, _ int) bool {
		p, _ := phase(r)
		return p != nil
	})
	if len(runs) == 0 {
		return
	}
	fmt.Fprintf(table, "\n%s\n", title)
	fmt.Fprintln(table, "CONFIGURATION\t$/HOUR\tFLOOR\tOVER FLOOR\tNODES\tEVICTIONS SO FAR\tUNBOUND PODS\tLAST CHANGE\tMOVES SO FAR")
	for _, r := range runs {
		p, floor := phase(r)
		unbound := p.Workloads.Wanted - p.Workloads.Bound + p.Daemons.Wanted - p.Daemons.Bound
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%s%s\t%s\n", r.name, cost(p.HourlyCost, floor), p.Nodes, p.evictions, unbound,
			p.took.Round(time.Second), lo.Ternary(p.moving, ", still moving", ""), cmp.Or(strings.Join(p.moves, ", "), "-"))
	}
}

func cost(hourly, floor float64) string {
	return fmt.Sprintf("%.2f\t%.2f\t%+.1f%%", hourly, floor, 100*(hourly/floor-1))
}
