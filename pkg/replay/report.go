package replay

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"math"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
	"github.com/samber/lo"
)

// Report is the runs of one replay. The first is the one that the others are compared with.
type Report struct {
	Hours float64  `json:"hours"`
	Seed  uint64   `json:"seed"`
	Runs  []Run    `json:"runs"`
	Notes []string `json:"notes"`
	// Floor is its cost in each hour.
	Floor []float64 `json:"floorCostByHour"`
}

// WriteJSON writes the report as it is.
func (r Report) WriteJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// Table returns a header, and a row for each run.
func (r Report) Table() [][]string {
	whole := func(n float64) string { return humanize.Comma(int64(math.Round(n))) }
	return append([][]string{{"Autoscaler", "Bill", "Over the floor", "Evictions", "Pending pod-seconds", "Unavailable replica-seconds", "Launches", "Interruptions"}},
		lo.Map(r.Runs, func(run Run, _ int) []string {
			return []string{
				run.Name, fmt.Sprintf("$%.2f", run.Cost), lo.Ternary(run.FloorCost > 0, fmt.Sprintf("%.1f%%", 100*(run.Cost/run.FloorCost-1)), "-"), whole(float64(run.Evictions)),
				whole(run.PendingPodSeconds), whole(run.UnavailableReplicaSeconds), whole(float64(run.Launches)), whole(float64(run.Interruptions)),
			}
		})...)
}

// Summary returns what the table does not say, a sentence each.
func (r Report) Summary() []string {
	lines := []string{fmt.Sprintf("The floor over %.5g hour(s) is $%.2f: the wanted pods on fractional nodes, at list prices.", r.Hours, lo.Sum(r.Floor))}
	for i, run := range r.Runs {
		// Bills for different pods say nothing of a saving.
		if saving := 1 - r.Runs[0].Cost/run.Cost; i > 0 && run.Cost > 0 && run.PendingAtEnd+r.Runs[0].PendingAtEnd == 0 {
			lines = append(lines, fmt.Sprintf("%s's bill is %.1f%% %s that of %s.", r.Runs[0].Name, 100*math.Abs(saving), lo.Ternary(saving < 0, "above", "below"), run.Name))
		}
		if run.SizeCap > 0 {
			lines = append(lines, fmt.Sprintf("%s's nodes have at most %d vCPUs.", run.Name, run.SizeCap))
		}
		if len(run.Faults) > 0 {
			lines = append(lines, fmt.Sprintf("%s went wrong: %s.", run.Name, run.Faults[0]))
		}
		if run.PendingAtEnd > 0 {
			lines = append(lines, fmt.Sprintf(`%s left %d pod(s) with no node at the end, and the bill does not pay for them. "cluster-orch plan" may say why.`, run.Name, run.PendingAtEnd))
		}
	}
	return append(lines, r.Notes...)
}

// WriteTable writes the report for a terminal.
func (r Report) WriteTable(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for i, cells := range r.Table() {
		line := strings.Join(cells, "\t")
		fmt.Fprintln(table, lo.Ternary(i == 0, strings.ToUpper(line), line))
	}
	fmt.Fprintf(table, "\n%s\n", strings.Join(r.Summary(), "\n"))
	return table.Flush()
}

//go:embed report.html
var pageText string

var page = template.Must(template.New("").Parse(pageText))

// WriteHTML writes one page that needs no other file.
func (r Report) WriteHTML(out io.Writer) error { return page.Execute(out, r) }

// Plot is lines in a box that is Hours wide and 100 high.
type Plot struct {
	Title, Top string
	Lines      []Line
}

// Line has SVG's points.
type Line struct{ Name, Points string }

// Plots returns the cost and the nodes over time.
func (r Report) Plots() []Plot {
	perHour := func(dollars float64, h int) float64 { return dollars / min(1, r.Hours-float64(h)) }
	names := lo.Map(r.Runs, func(run Run, _ int) string { return run.Name })
	series := func(value func(Hour, int) float64) [][]float64 {
		return lo.Map(r.Runs, func(run Run, _ int) []float64 { return lo.Map(run.Hours, value) })
	}
	return []Plot{
		r.plot("Dollars an hour", append(names, "floor"), append(series(func(hour Hour, h int) float64 { return perHour(hour.Cost, h) }), lo.Map(r.Floor, perHour))),
		r.plot("Nodes", names, series(func(hour Hour, _ int) float64 { return hour.Nodes })),
	}
}

func (r Report) plot(title string, names []string, series [][]float64) Plot {
	highest := max(1e-3, lo.Max(lo.Flatten(series)))
	unit := math.Pow(10, math.Floor(math.Log10(highest))) / 2
	top := math.Ceil(highest/unit) * unit
	return Plot{title, fmt.Sprintf("%.6g", top), lo.Map(series, func(values []float64, i int) Line {
		return Line{names[i], strings.Join(lo.Map(values, func(v float64, h int) string {
			return fmt.Sprintf("%d,%.1f %.6g,%.1[2]f", h, 100*(1-v/top), min(float64(h+1), r.Hours))
		}), " ")}
	})}
}
