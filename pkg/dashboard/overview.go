package dashboard

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/history"
	"github.com/cluster-orch/cluster-orch/pkg/telemetry"
)

func (s server) overview(v *view) error {
	a, err := s.Costs(v.span, history.ByInstanceType, history.ByNamespace)
	if err != nil {
		return err
	}
	c, guessed := v.cluster, a.Estimated > 0
	v.Overview, v.Actions, v.Chart = true, c.Actions, chartOf(a)
	v.Figures = []figure{
		{"Spend", dollars(a.Spend), dollars(c.HourlyCost) + " an hour now", "Instances by the second, and commitments. Volumes, traffic and the control plane are left out.", guessed},
		{
			"Saved", dollars(a.SpotSaving + a.CommitmentSaving), fmt.Sprintf("%s spot, %s commitments", dollars(a.SpotSaving), dollars(a.CommitmentSaving)),
			"The same nodes on-demand, " + dollars(a.OnDemand) + ", less the spend. Packing and schedules are not counted.", guessed,
		},
		{"Waste over the floor", dollars(a.Waste), lo.Ternary(a.Floor > 0, share(a.Waste, a.Floor)+" above "+dollars(a.Floor), "No pod has been priced"), "NodePools' nodes at list prices, less their pods on fractional nodes of the best types that their NodePool allows.", guessed || c.Estimated},
		{"Spot share", share(a.Spot, a.Spend), fmt.Sprintf("%d of %s on spot now", c.Pods.Spot, plural(c.Pods.All(), "pod")), "The part of the spend that went to spot instances.", guessed},
	}
	types := newTable("types", "Spend by instance type", "No node ran in this period.", "Instance type", "Spend", "On spot", "Idle")
	for _, row := range a.Lines[history.ByInstanceType].Rows() {
		types.add(text(row.Name), money(row.Cost).guessed(guessed && row.Spot != 0), money(row.Spot), money(row.Idle))
	}
	namespaces := newTable("namespaces", "Spend by namespace", "No node ran in this period.", "Namespace", "Spend", "Share")
	if a.Spend != 0 {
		for _, row := range append(a.Lines[history.ByNamespace].Rows(), history.Row{Name: idleName, Line: history.Line{Cost: a.Idle}}) {
			part := percent(row.Cost, a.Spend)
			namespaces.add(text(row.Name), money(row.Cost).guessed(guessed && row.Spot != 0), cell{Text: share(row.Cost, a.Spend), Value: part, Number: true, Bar: &[2]float64{max(0, part)}})
		}
	}
	v.Tables = []*table{namespaces, types}
	return nil
}

const idleName = "(idle)"

// capacityFigures sums up the nodes.
func capacityFigures(c *telemetry.Cluster) []figure {
	var load telemetry.Load
	var room telemetry.Resources
	for _, n := range c.Nodes {
		load.Add(n.Load)
		room.Add(n.Allocatable)
	}
	of := func(label, unit string, requested, used, allocatable float64) figure {
		return figure{
			Label: label, Value: share(requested, allocatable), Detail: fmt.Sprintf("%s of %s %s, %s free", amount(requested), amount(allocatable), unit, amount(max(0, allocatable-requested))),
			Definition: lo.Ternary(c.Measured, fmt.Sprintf("Pods use %s %s.", amount(used), unit), "Usage needs the metrics API, as from metrics-server."),
		}
	}
	spot := lo.CountBy(c.Nodes, func(n telemetry.Node) bool { return n.CapacityType == "spot" })
	return []figure{
		{
			Label: "Nodes", Value: count(len(c.Nodes)).Text, Detail: fmt.Sprintf("%d spot, %d on-demand", spot, len(c.Nodes)-spot),
			Definition: fmt.Sprintf("%d outside any NodePool.", lo.CountBy(c.Nodes, func(n telemetry.Node) bool { return n.NodePool == "" })),
		},
		{
			Label: "Pods", Value: count(c.Pods.All()).Text, Detail: fmt.Sprintf("%d on spot, %d on on-demand", c.Pods.Spot, c.Pods.OnDemand),
			Definition: fmt.Sprintf("%d unscheduled.", c.Pods.Unscheduled),
		},
		of("CPU requested", "cores", load.Requested.CPU, load.Used.CPU, room.CPU),
		of("Memory requested", "GiB", load.Requested.Memory, load.Used.Memory, room.Memory),
	}
}

// chart is spend as a rate, in a box that is one unit wide for each bar and 100 high.
type chart struct {
	Bars          []bar
	Levels, Times []string
	Gaps          []gap
	Summary       string
	Width         int
}

type bar struct {
	X int
	// Each is the top of a layer, from the top of the box.
	Spot, Spend, OnDemand float64
	Title                 string
}

type gap struct {
	X, Width float64
	Title    string
}

// chartOf leaves out the steps before the first sample.
func chartOf(a history.Answer) *chart {
	first := slices.IndexFunc(a.Series, func(p history.Point) bool { return p.Recorded > 0 })
	if first < 0 {
		return nil
	}
	points := a.Series[max(0, min(first, len(a.Series)-12)):]
	rate := func(p history.Point, dollars float64) float64 {
		return max(0, dollars) / max(p.Recorded, 1e-9)
	}
	highest := max(1e-3, lo.Max(lo.Map(points, func(p history.Point, _ int) float64 { return rate(p, max(p.OnDemand, p.Spend)) })))
	unit := math.Pow(10, math.Floor(math.Log10(highest))) / 2.5
	top := math.Ceil(highest/unit) * unit
	start, step := points[0].From, points[0].To.Sub(points[0].From)
	layout := lo.Ternary(step >= 24*time.Hour, "2 Jan", lo.Ternary(step < time.Hour, "15:04", "2 Jan 15:04"))
	c := &chart{
		Levels:  []string{dollars(top), dollars(top / 2), "$0"},
		Times:   []string{start.Format(layout), points[len(points)/2].From.Format(layout), lo.LastOrEmpty(points).To.Format(layout) + " UTC"},
		Summary: fmt.Sprintf("Spend of %s in all, against %s on-demand", dollars(a.Spend), dollars(a.OnDemand)),
	}
	for x, p := range points {
		y := func(dollars float64) float64 { return math.Round(1000*(1-rate(p, dollars)/top)) / 10 }
		if p.Recorded > 0 {
			c.Bars = append(c.Bars, bar{x, y(p.Spot), y(p.Spend), y(p.OnDemand), fmt.Sprintf("%s: %s an hour, %s of it spot; %s on-demand",
				p.From.Format(layout), dollars(rate(p, p.Spend)), dollars(rate(p, p.Spot)), dollars(rate(p, p.OnDemand)))})
		}
	}
	for _, g := range a.Gaps {
		c.Gaps = append(c.Gaps, gap{
			float64(g.From.Sub(start)) / float64(step), max(float64(g.To.Sub(g.From))/float64(step), float64(len(points))/400),
			"Not recorded from " + stamp(g.From) + " to " + stamp(g.To),
		})
	}
	c.Width = len(points)
	return c
}
