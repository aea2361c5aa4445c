package telemetry

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/history"
)

// The names of lines that stand for no object.
const (
	Unmanaged         = "(no NodePool)"
	UnusedCommitments = "(unused commitments)"
)

// Meter is what has been billed so far. The zero value has seen nothing.
type Meter struct {
	Machines
	hour hour
	// since is where the last gap ended.
	since time.Time
}

// hour is a clock hour so far. AWS settles commitments for the whole of one, so what lay idle early in it pays for a peak later.
type hour struct {
	history.Span
	usage map[cost.Usage]float64
	// saving is what the commitments have covered, less their fees.
	saving float64
}

// Bill is a span, priced.
type Bill struct {
	*history.Period
	// Owed is the rest of the minimum charge of instances that are not yet a minute old. It is due only if they end now.
	Owed  *history.Period
	tabs  map[*Machine]tab
	hour  hour
	since time.Time
}

// Account prices a span within one clock hour. Instances are billed by the second, and each
// node's cost is divided as its pods are in the cluster. Only the given dimensions get lines.
func (m *Meter) Account(span history.Span, c *Cluster, prices Prices, dimensions ...history.Dimension) Bill {
	b := Bill{history.NewPeriod(span, dimensions...), history.NewPeriod(history.Span{From: span.To, To: span.To}, dimensions...), map[*Machine]tab{}, hour{span, map[cost.Usage]float64{}, 0}, lo.Ternary(m.hour.To.Equal(span.From), m.since, span.From)}
	if m.hour.To.Equal(span.From) && m.hour.From.Truncate(time.Hour).Equal(span.From.Truncate(time.Hour)) {
		b.hour = hour{history.Span{From: m.hour.From, To: span.To}, maps.Clone(m.hour.usage), m.hour.saving}
	}
	b.Recorded = span.To.Sub(span.From).Hours()
	b.Measured = lo.Ternary(c.Measured, b.Recorded, 0)
	nodes := lo.KeyBy(lo.ToSlicePtr(c.Nodes), func(n *Node) string { return n.id })
	workloads := map[*Workload]*history.Line{}
	var managed float64
	for id, machine := range m.Machines {
		listed := b.addMachine(machine, nodes[id], prices, workloads)
		managed += lo.Ternary(machine.NodePool != "", listed, 0)
	}
	for w, line := range workloads {
		add(b.Period, history.ByWorkload, w.ID, *line)
		add(b.Period, history.ByNamespace, w.Namespace, *line)
	}
	b.addCommitments(prices.Commitments)
	// The floor is worked out less often than nodes come and go.
	b.Floor = min(c.FloorHourlyCost*b.Recorded, managed)
	b.Waste = lo.Ternary(c.Planned, managed-b.Floor, 0)
	return b
}

// addMachine returns the list price of the time that the machine ran. n is nil if it is no longer in the cluster, or not yet.
func (b *Bill) addMachine(m *Machine, n *Node, prices Prices, workloads map[*Workload]*history.Line) (listed float64) {
	// A start or end that is seen late is made up for, unless it fell in a gap.
	before := m.tab
	if b.since.Equal(b.From) || before.ran == 0 && m.Start.Before(b.since) {
		before.ran, before.billed = m.ran(b.From)
	}
	ran, billed := m.ran(b.To)
	_, reclaimed := m.end(b.To)
	spot, price := m.CapacityType == karpv1.CapacityTypeSpot, prices.list(m.Offering)
	hours, lived := (billed - before.billed).Hours(), (ran - before.ran).Hours()
	// EC2 charges nothing for a spot instance that it takes back in its first hour.
	free := reclaimed && spot && ran < time.Hour
	if b.tabs[m] = before; hours == 0 && lived == 0 && (!free || before.charged == 0) {
		return 0
	}
	rate := price.HourlyCost
	if u, ok := prices.usage(m.Offering, m.Platform, 0); ok {
		if b.hour.usage[u] += lived; n != nil {
			rate = n.HourlyCost
		}
	}
	// The minimum charge and the credit are nobody's.
	spend := lo.Ternary(free, -before.charged, rate*lived+price.HourlyCost*(hours-lived))
	line := history.Line{Cost: spend, Idle: spend, Spot: lo.Ternary(spot, spend, 0)}
	if n != nil && !free && lived > 0 {
		for w, load := range n.tenants {
			part := lineOf(*load, lived)
			part.Cost = rate * lived * n.share(load)
			part.Spot = lo.Ternary(spot, part.Cost, 0)
			if line.Idle -= part.Cost; workloads[w] == nil {
				workloads[w] = &history.Line{}
			}
			workloads[w].Add(part)
		}
		line.Add(lineOf(n.Load, lived))
	}
	b.tabs[m] = tab{ran, billed, before.charged + spend}
	charge(b.Period, m, price, hours, line)
	if rest := (minimumCharge - billed).Hours(); rest > 0 {
		owed := rest * price.HourlyCost
		charge(b.Owed, m, price, rest, history.Line{Cost: owed, Idle: owed, Spot: lo.Ternary(spot, owed, 0)})
	}
	return price.HourlyCost * lived
}

func charge(p *history.Period, m *Machine, price Price, hours float64, line history.Line) {
	spot, saved := m.CapacityType == karpv1.CapacityTypeSpot, price.OnDemandCost*hours-line.Cost
	p.Totals.Add(history.Totals{
		Spend: line.Cost, Idle: line.Idle, Spot: line.Spot, Estimated: lo.Ternary(price.Estimated, line.Cost, 0),
		OnDemand: price.OnDemandCost * hours, SpotSaving: lo.Ternary(spot, saved, 0), CommitmentSaving: lo.Ternary(spot, 0, saved),
	})
	add(p, history.ByNode, m.Name, line)
	add(p, history.ByNodePool, cmp.Or(m.NodePool, Unmanaged), line)
	add(p, history.ByCapacityType, m.CapacityType, line)
	add(p, history.ByInstanceType, cmp.Or(m.InstanceType, "(unknown)"), line)
}

// addCommitments settles the hour so far. What that saved less than the nodes were credited with is the fees that bought nothing.
func (b *Bill) addCommitments(all []cost.Commitment) {
	if len(all) == 0 {
		b.hour.saving = 0
		return
	}
	var fees float64
	owed := lo.Map(all, func(c cost.Commitment, _ int) cost.Commitment {
		hours := max(0, lo.Earliest(b.To, lo.CoalesceOrEmpty(c.End, b.To)).Sub(lo.Latest(b.hour.From, c.Start)).Hours())
		ours := max(0, 1-c.Elsewhere-c.Withheld) * hours
		fees, c.Withheld = fees+c.HourlyFee*ours, 1-c.Elsewhere-ours
		return c
	})
	usage := lo.MapToSlice(b.hour.usage, func(u cost.Usage, hours float64) cost.Usage { u.Hours = hours; return u })
	slices.SortFunc(usage, func(x, y cost.Usage) int {
		return cmp.Or(cmp.Compare(x.InstanceType, y.InstanceType), cmp.Compare(x.Zone, y.Zone))
	})
	saving := cost.NewLedger(owed).Settle(usage).Covered - fees
	unused := b.CommitmentSaving - (saving - b.hour.saving)
	b.hour.saving = saving
	b.Totals.Add(history.Totals{Spend: unused, Idle: unused, CommitmentSaving: -unused})
	for _, d := range [...]history.Dimension{history.ByNode, history.ByNodePool, history.ByCapacityType, history.ByInstanceType} {
		add(b.Period, d, UnusedCommitments, history.Line{Cost: unused, Idle: unused})
	}
}

func lineOf(l Load, hours float64) history.Line {
	return history.Line{CPURequested: l.Requested.CPU * hours, CPUUsed: l.Used.CPU * hours, MemoryRequested: l.Requested.Memory * hours, MemoryUsed: l.Used.Memory * hours}
}

func add(p *history.Period, d history.Dimension, name string, line history.Line) {
	if lines := p.Lines[d]; lines != nil {
		lines.Add(name, line)
	}
}

// Settle makes a bill final, so that the next follows on from it.
func (m *Meter) Settle(b Bill) {
	for machine, tab := range b.tabs {
		machine.tab = tab
	}
	m.hour, m.since = b.hour, b.since
	m.forget(b.To)
}
