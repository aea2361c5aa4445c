package main

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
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
	memory                   int64
}

// rest is the cluster after consolidation.
type rest struct {
	sandbox.Progress
	evictions int // over the whole run
	took      time.Duration
	moving    bool
	memory    int64
	moves     []string // over the whole run
}

var movesMetric = regexp.MustCompile(`(?m)^cluster_orch_moves_total\{outcome="([^"]*)",reason="([^"]*)"\} (\S+)$`)

// moveCounts picks our moves' outcomes out of an autoscaler's metrics.
func moveCounts(metrics string) []string {
	return lo.FilterMap(movesMetric.FindAllStringSubmatch(metrics, -1), func(m []string, _ int) (string, bool) {
		return fmt.Sprintf("%s %s %s", m[3], m[2], m[1]), m[3] != "0"
	})
}

func report(out io.Writer, runs []*run) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nAt launch")
	fmt.Fprintln(table, "CONFIGURATION\t$/HOUR\tFLOOR\tOVER FLOOR\tPLANNED\tNODES\tWORKLOADS BOUND\tALL BOUND\tPEAK MEMORY")
	for _, r := range runs {
		l := r.launched
		if l == nil {
			continue
		}
		planned := lo.Ternary(l.planned > 0, fmt.Sprintf("%.2f", l.planned), "-")
		allBound := lo.Ternary(l.AllBound(), fmt.Sprintf("%.1fs", l.allBound.Seconds()),
			fmt.Sprintf("no: %d DaemonSet pods wait", l.Daemons.Wanted-l.Daemons.Bound))
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%.1fs\t%s\t%d MiB\n",
			r.name, cost(l.HourlyCost, r.workload.floor), planned, l.Nodes, l.workloadsBound.Seconds(), allBound, l.memory>>20)
	}
	reportRest(table, "Settled", runs, func(r *run) (*rest, float64) { return r.settled, r.workload.floor })
	reportRest(table, "Shrunk and settled", runs, func(r *run) (*rest, float64) { return r.shrunk, r.workload.shrunkFloor })
	reportSwings(table, runs)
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
	fmt.Fprintln(table, "CONFIGURATION\t$/HOUR\tFLOOR\tOVER FLOOR\tNODES\tEVICTIONS SO FAR\tUNBOUND PODS\tLAST CHANGE\tPEAK MEMORY\tMOVES SO FAR")
	for _, r := range runs {
		p, floor := phase(r)
		unbound := p.Workloads.Wanted - p.Workloads.Bound + p.Daemons.Wanted - p.Daemons.Bound
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%s%s\t%d MiB\t%s\n", r.name, cost(p.HourlyCost, floor), p.Nodes, p.evictions, unbound,
			p.took.Round(time.Second), lo.Ternary(p.moving, ", still moving", ""), p.memory>>20, cmp.Or(strings.Join(p.moves, ", "), "-"))
	}
}

func cost(hourly, floor float64) string {
	return fmt.Sprintf("%.2f\t%.2f\t%+.1f%%", hourly, floor, 100*(hourly/floor-1))
}
