// Package history keeps what a cluster cost, and the decisions behind it, in one file.
//
// Samples are rolled up into hours and days. Every write is one transaction, so a
// crash loses at most the sample that was being written. Start at [Open].
package history

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Dimension is a way to divide a period's cost.
type Dimension string

// The lines of the first four add up to the period's Spend. Those of the last two do with its Idle.
const (
	ByNode         Dimension = "node"
	ByNodePool     Dimension = "nodepool"
	ByCapacityType Dimension = "capacity-type"
	ByInstanceType Dimension = "instance-type"
	ByNamespace    Dimension = "namespace"
	ByWorkload     Dimension = "workload"
)

// Dimensions lists them all.
var Dimensions = []Dimension{ByNode, ByNodePool, ByCapacityType, ByInstanceType, ByNamespace, ByWorkload}

// Totals is a whole cluster over some time. Money is in dollars.
type Totals struct {
	// Recorded is the time that was sampled, and Measured the part of it for which usage is known, in hours.
	Recorded float64 `json:"recordedHours"`
	Measured float64 `json:"measuredHours"`
	// Spend is the bill. Idle is the part that no pod asked for, Spot the part paid for spot, and Estimated the part whose price is a guess.
	Spend     float64 `json:"totalCost"`
	Idle      float64 `json:"idleCost"`
	Spot      float64 `json:"spotCost"`
	Estimated float64 `json:"estimatedCost"`
	// OnDemand is what the same nodes would have cost on-demand: Spend and the two savings.
	OnDemand         float64 `json:"onDemandCost"`
	SpotSaving       float64 `json:"spotSaving"`
	CommitmentSaving float64 `json:"commitmentSaving"`
	// Floor is the least that the pods of NodePools could have cost, and Waste what their nodes cost beyond that. Both leave commitments out.
	Floor float64 `json:"floorCost"`
	Waste float64 `json:"waste"`
}

// Line is one node, workload or the like over some time. Resources are in core-hours and GiB-hours.
type Line struct {
	Cost            float64 `json:"cost"`
	Idle            float64 `json:"idleCost"`
	Spot            float64 `json:"spotCost"`
	CPURequested    float64 `json:"cpuRequested"`
	CPUUsed         float64 `json:"cpuUsed"`
	MemoryRequested float64 `json:"memoryRequested"`
	MemoryUsed      float64 `json:"memoryUsed"`
}

// The order of these fields is the stored format. Add new ones at the end.

func (t *Totals) fields() []*float64 {
	return []*float64{&t.Recorded, &t.Measured, &t.Spend, &t.Idle, &t.Spot, &t.Estimated, &t.OnDemand, &t.SpotSaving, &t.CommitmentSaving, &t.Floor, &t.Waste}
}

const lineFields = 7

func (l *Line) fields() [lineFields]*float64 {
	return [...]*float64{&l.Cost, &l.Idle, &l.Spot, &l.CPURequested, &l.CPUUsed, &l.MemoryRequested, &l.MemoryUsed}
}

// Add adds other to t.
func (t *Totals) Add(other Totals) {
	more := other.fields()
	for i, field := range t.fields() {
		*field += *more[i]
	}
}

// Add adds other to l.
func (l *Line) Add(other Line) {
	more := other.fields()
	for i, field := range l.fields() {
		*field += *more[i]
	}
}

// Lines is by name.
type Lines map[string]*Line

// Add adds to a line, which it creates if need be.
func (lines Lines) Add(name string, more Line) {
	l := lines[name]
	if l == nil {
		l = &Line{}
		lines[name] = l
	}
	l.Add(more)
}

// Row is a line with its name.
type Row struct {
	Name string `json:"name"`
	Line
}

// Rows returns the lines, dearest first.
func (lines Lines) Rows() []Row {
	rows := make([]Row, 0, len(lines))
	for name, l := range lines {
		rows = append(rows, Row{name, *l})
	}
	slices.SortFunc(rows, func(a, b Row) int {
		if a.Cost != b.Cost {
			return cmp.Compare(b.Cost, a.Cost)
		}
		return cmp.Compare(a.Name, b.Name)
	})
	return rows
}

// mostLines bounds a dimension in a roll-up. An answer may have four times as many.
const mostLines = 10_000

// fold keeps the dearest lines, and adds up the rest: for workloads by namespace, and otherwise as one.
func (lines Lines) fold(keep int) {
	if len(lines) <= keep {
		return
	}
	for _, row := range lines.Rows()[keep:] {
		other := "(other)"
		if namespace, _, ok := strings.Cut(row.Name, "/"); ok {
			other = namespace + "//(other)"
		}
		if row.Name != other {
			delete(lines, row.Name)
			lines.Add(other, row.Line)
		}
	}
}

// Span is a stretch of time. From is included and To is not.
type Span struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Period is what a cluster cost in a span.
type Period struct {
	Span
	Totals
	Lines map[Dimension]Lines
}

// NewPeriod returns a period in which nothing was spent, with empty lines for some dimensions.
func NewPeriod(span Span, dimensions ...Dimension) *Period {
	p := &Period{Span: span, Lines: map[Dimension]Lines{}}
	for _, d := range dimensions {
		p.Lines[d] = Lines{}
	}
	return p
}

// Add adds another period's amounts, in the dimensions that p has.
func (p *Period) Add(other *Period) {
	p.Totals.Add(other.Totals)
	for d, lines := range p.Lines {
		for name, l := range other.Lines[d] {
			lines.Add(name, *l)
		}
	}
}
