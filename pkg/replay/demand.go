package replay

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

const (
	maxMinutes = 366 * 24 * 60
	maxShare   = 10
	maxPods    = 200_000
	// maxCounts bounds the steps times the workloads.
	maxCounts = 50_000_000
)

// Demand is the load of some services over time, as a share of their replicas.
type Demand struct {
	Columns []string
	Steps   []Step
	// Length runs to the end of the last step, which lasts as long as the one before it.
	Length time.Duration
}

// Step has a share for each column. At counts from the first step.
type Step struct {
	At     time.Duration
	Shares []float64
}

// ReadDemand reads a CSV file with a column "minute", and one for each service.
func ReadDemand(name string, file io.Reader) (d Demand, err error) {
	s, err := readSheet(name, file, "minute")
	if err != nil {
		return d, err
	}
	minute := s.column("minute")
	// A column with no name is a margin, or an index.
	columns := lo.Filter(lo.Range(len(s.header)), func(i, _ int) bool { return i != minute && s.header[i] != "" })
	if d.Columns = lo.Map(columns, func(i, _ int) string { return s.header[i] }); len(columns) == 0 || len(s.rows) < 2 {
		return d, fmt.Errorf("%s needs a column for a service beside %q, and two rows or more", name, "minute")
	}
	first, last := 0, -1
	for i, r := range s.rows {
		at, err := s.whole(r, minute, maxMinutes)
		if err != nil {
			return d, err
		} else if at <= last {
			return d, s.mistake(r, minute, fmt.Sprintf("after minute %d on the row above; sort the rows", last))
		}
		first = lo.Ternary(i == 0, at, first)
		shares, err := lo.MapErr(columns, func(column, _ int) (float64, error) { return s.share(r, column, maxShare) })
		if err != nil {
			return d, err
		}
		d.Steps, d.Length, last = append(d.Steps, Step{time.Duration(at-first) * time.Minute, shares}), time.Duration(2*at-last-first)*time.Minute, at
	}
	return d, lo.Validate(d.Length <= maxMinutes*time.Minute, "%s lasts over 366 days, since its last row lasts as long as the one before; replay a shorter time", name)
}

// Cut returns at most the first part of the demand.
func (d Demand) Cut(length time.Duration) Demand {
	d.Length = min(d.Length, length)
	d.Steps = lo.Filter(d.Steps, func(s Step, _ int) bool { return s.At < d.Length })
	return d
}

// End is when a step gives way to the next.
func (d Demand) End(step int) time.Duration { return lo.NthOr(d.Steps, step+1, Step{At: d.Length}).At }

// replicas returns each group's count at each step, rounded up as a HorizontalPodAutoscaler does.
func (d Demand) replicas(groups []planner.Group) (counts [][]int, notes []string, err error) {
	if len(groups)*len(d.Steps) > maxCounts {
		return nil, nil, fmt.Errorf("%d workloads over %d steps are too many; replay a shorter time", len(groups), len(d.Steps))
	}
	titles := lo.Map(d.Columns, func(column string, _ int) string { return strings.ToLower(column) })
	columns := lo.Map(groups, func(g planner.Group, _ int) int {
		for _, name := range planner.Names(g.Workload) {
			if i := slices.Index(titles, name); i >= 0 {
				return i
			}
		}
		return -1
	})
	if lo.Max(columns) < 0 {
		columns = lo.Map(groups, func(_ planner.Group, i int) int { return i % len(d.Columns) })
		notes = append(notes, fmt.Sprintf("No column of the demand is named after a workload, so its %d column(s) are dealt to the %d workload(s) in order.", len(d.Columns), len(groups)))
	} else if unused := lo.Filter(d.Columns, func(_ string, i int) bool { return !slices.Contains(columns, i) }); len(unused) > 0 {
		notes = append(notes, fmt.Sprintf("%d column(s) of the demand are left out, since they name no workload or one that another names more fully: %q.", len(unused), lo.Subset(unused, 0, 5)))
	}
	if fixed := lo.Count(columns, -1); fixed > 0 {
		notes = append(notes, fmt.Sprintf("%d workload(s) have no column in the demand, and keep their replicas.", fixed))
	}
	for _, step := range d.Steps {
		count := lo.Map(groups, func(g planner.Group, i int) int {
			if columns[i] < 0 {
				return g.Count
			}
			return int(math.Ceil(step.Shares[columns[i]]*float64(g.Count) - 1e-9))
		})
		if counts = append(counts, count); lo.Sum(count) > maxPods {
			return nil, nil, fmt.Errorf("the demand asks for %d pods after %s, and the limit is %d", lo.Sum(count), step.At, maxPods)
		}
	}
	return counts, notes, nil
}
