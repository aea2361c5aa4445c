package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

const (
	hoursPerMonth = 730
	barWidth      = 10
	// maxLines keeps a list readable. The JSON has everything.
	maxLines = 25
)

// section is one part of the output for people, in plain text that is not yet escaped.
type section struct {
	title string
	// table starts with its heading row. Columns in numeric are right-aligned.
	table   [][]string
	numeric []int
	lines   []string
}

func (r *Report) sections() []section {
	return lo.Filter(slices.Concat([]section{r.nodes(), r.summary(), r.Bill.section(), r.alternatives(), r.explanation(), r.unplaced()}, r.Today.sections(), []section{r.skipped(), r.notes()}),
		func(s section, _ int) bool { return len(s.table) > 1 || len(s.lines) > 0 })
}

func (r *Report) nodes() section {
	s := section{table: [][]string{{"NodePool", "Type", "Capacity", "Zones", "Nodes", "Pods", "CPU", "Memory", "$/hour"}}, numeric: []int{4, 5, 8}}
	for _, same := range lo.PartitionBy(r.Nodes, func(n Node) [3]string { return [3]string{n.NodePool, n.InstanceType, n.CapacityType} }) {
		sum := func(of func(Node) float64) float64 { return lo.SumBy(same, of) }
		s.table = append(s.table, []string{
			same[0].NodePool, same[0].InstanceType, same[0].CapacityType, r.zones(same), strconv.Itoa(len(same)),
			strconv.Itoa(lo.SumBy(same, func(n Node) int { return lo.Sum(lo.Values(n.Workloads)) })),
			bar(sum(func(n Node) float64 { return n.Requests.CPU }), sum(func(n Node) float64 { return n.Allocatable.CPU })),
			bar(sum(func(n Node) float64 { return float64(n.Requests.MemoryBytes) }), sum(func(n Node) float64 { return float64(n.Allocatable.MemoryBytes) })),
			fmt.Sprintf("%.4f", sum(func(n Node) float64 { return n.HourlyCost })),
		})
	}
	return s
}

// zones lists the nodes' zones without the region, as in "a,b".
func (r *Report) zones(nodes []Node) string {
	zones := lo.Uniq(lo.Map(nodes, func(n Node, _ int) string { return strings.TrimPrefix(n.Zone, r.Prices.Region) }))
	slices.Sort(zones)
	return strings.Join(zones, ",")
}

func bar(used, room float64) string {
	share := min(used/max(room, 1e-9), 1)
	full := int(math.Round(share * barWidth))
	return fmt.Sprintf("%s%s %3.0f%%", strings.Repeat("█", full), strings.Repeat("░", barWidth-full), 100*share)
}

func count(n int, noun string) string {
	return fmt.Sprintf("%d %s%s", n, noun, lo.Ternary(n == 1, "", "s"))
}

func money(hourly float64) string {
	return "$" + strconv.FormatFloat(hourly, 'f', lo.Ternary(hourly < 10, 3, 2), 64)
}

func (r *Report) unplacedPods() int {
	return lo.SumBy(r.Unplaced, func(u Unplaced) int { return u.Count })
}

func (r *Report) summary() section {
	lines := []string{fmt.Sprintf("%s on %s: %s an hour, $%.0f a month.",
		count(r.Pods-r.unplacedPods(), "pod"), count(len(r.Nodes), "node"), money(r.HourlyCost), r.HourlyCost*hoursPerMonth)}
	if b := r.Bill; b != nil {
		lines = append(lines, fmt.Sprintf("That is at list prices. Commitments cover %s of it for %s, so the bill is %s an hour, $%.0f a month.",
			money(b.Covered), money(b.Fees), money(b.HourlyCost), b.HourlyCost*hoursPerMonth))
	} else if r.FloorHourlyCost > 0 {
		lines = append(lines, fmt.Sprintf("The floor, with fractional nodes and no placement constraints, is %s an hour.", money(r.FloorHourlyCost)))
	}
	return section{lines: lines}
}

func (r *Report) alternatives() section {
	s := section{title: "Compared with", table: [][]string{{"Plan", "Nodes", "Unplaced", "$/hour", "Difference"}}, numeric: []int{1, 2, 3, 4}}
	add := func(name string, o Outcome) {
		difference, ours, theirs := "", r.Bill.or(r.HourlyCost), o.Bill.or(o.HourlyCost)
		// Plans that leave different pods out cannot be compared by price.
		if ours > 0 && o.UnplacedPods == r.unplacedPods() {
			difference = fmt.Sprintf("%+.1f%%", 100*(theirs/ours-1))
		}
		s.table = append(s.table, []string{name, strconv.Itoa(o.NodeCount), strconv.Itoa(o.UnplacedPods), fmt.Sprintf("%.4f", theirs), difference})
	}
	if r.Karpenter != nil {
		add("Karpenter's scheduler, before consolidation", *r.Karpenter)
	}
	for _, w := range r.WhatIf {
		add("Also allowing "+strings.Join(lo.Map(w.Allow, func(c snapshot.Change, _ int) string { return string(c) }), ", "), w.Outcome)
	}
	return s
}

func (r *Report) explanation() section {
	e := r.Explanation
	if e == nil {
		return section{}
	}
	lines := append([]string{fmt.Sprintf("Each pod requests %g CPU and %.0f MiB.", e.Requests.CPU, float64(e.Requests.MemoryBytes)/(1<<20))}, e.Options...)
	holders := lo.Filter(r.Nodes, func(n Node, _ int) bool { return n.Workloads[e.Workload] > 0 })
	for _, same := range lo.PartitionBy(holders, func(n Node) [3]string { return [3]string{n.InstanceType, n.CapacityType, n.Reason} }) {
		lines = append(lines, fmt.Sprintf("%s on %d × %s (%s, zone %s): %s", count(lo.SumBy(same, func(n Node) int { return n.Workloads[e.Workload] }), "pod"),
			len(same), same[0].InstanceType, same[0].CapacityType, r.zones(same), same[0].Reason))
	}
	return section{title: "Why " + e.Workload + " is where it is", lines: shorten(lines)}
}

func (r *Report) unplaced() section {
	return section{title: "Unplaced", lines: shorten(lo.Map(r.Unplaced, func(u Unplaced, _ int) string {
		return fmt.Sprintf("%s, %s: %s", u.Workload, count(u.Count, "pod"), u.Reason)
	}))}
}

func (r *Report) skipped() section {
	var lines []string
	for _, same := range lo.PartitionBy(r.Skipped, func(s snapshot.Skipped) string { return s.Reason }) {
		kinds := lo.Map(same, func(s snapshot.Skipped, _ int) string {
			if s.Reason == snapshot.NotAWorkload {
				return fmt.Sprintf("%d %s", s.Count, s.Kind)
			}
			return fmt.Sprintf("%d %s (%s%s)", s.Count, s.Kind, strings.Join(s.Examples, ", "), lo.Ternary(s.Count > len(s.Examples), ", ...", ""))
		})
		lines = append(lines, strings.Join(shorten(kinds), ", ")+": "+same[0].Reason)
	}
	return section{title: "Skipped", lines: lines}
}

func (r *Report) notes() section {
	prices := "Prices are for " + r.Prices.Region + "."
	if r.Prices.OnDemandRegion != r.Prices.Region {
		prices = fmt.Sprintf("The catalogue has no on-demand prices for %s, so those of %s are used.", r.Prices.Region, r.Prices.OnDemandRegion)
	}
	usesSpot := slices.ContainsFunc(r.Nodes, func(n Node) bool { return n.CapacityType == karpv1.CapacityTypeSpot })
	if r.Prices.SpotEstimated && (usesSpot || r.Today != nil || len(r.WhatIf) > 0) {
		prices += ` Spot prices are estimates; "cluster-orch catalog save" fetches real ones.`
	}
	return section{title: "Notes", lines: append([]string{prices}, r.Notes...)}
}

func shorten(lines []string) []string {
	if len(lines) <= maxLines {
		return lines
	}
	return append(lines[:maxLines:maxLines], fmt.Sprintf("and %d more, which -o json lists", len(lines)-maxLines))
}
