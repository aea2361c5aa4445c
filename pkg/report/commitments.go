package report

import (
	"fmt"
	"slices"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/snapshot"
)

// Bill is what AWS would charge for a plan, with the Reserved Instances and Savings Plans applied.
type Bill struct {
	// HourlyCost includes Fees and any capacity reservations.
	HourlyCost float64 `json:"hourlyCost"`
	// Fees leaves out the part that is used elsewhere. Covered is the list price of what they pay for.
	Fees        float64      `json:"fees"`
	Covered     float64      `json:"covered"`
	Commitments []Commitment `json:"commitments"`
}

// Commitment is how one fares under a plan.
type Commitment struct {
	Name      string  `json:"name"`
	Scope     string  `json:"scope"`
	HourlyFee float64 `json:"hourlyFee"`
	// Utilisation is the fraction that is used, and Coverage the fraction of the plan's on-demand cost that it covers.
	Utilisation    float64 `json:"utilisation"`
	Coverage       float64 `json:"coverage"`
	IdleHourlyCost float64 `json:"idleHourlyCost"`
}

// billOf is nil if the scenario has no commitments.
func billOf(scenario *snapshot.Scenario, plan planner.Plan) *Bill {
	in := scenario.Input
	if len(in.Commitments) == 0 {
		return nil
	}
	in.Nodes = slices.Concat(in.Nodes, lo.Map(plan.Claims, func(c planner.Claim, _ int) planner.Node { return c.AsNode("", in.Groups) }))
	usage := planner.Usage(in)
	s := cost.NewLedger(cost.AsBilled(in.Commitments)).Settle(usage)
	reservations := lo.SumBy(usage, func(u cost.Usage) float64 { return lo.Ternary(u.Empty, u.Price*u.Hours, 0) })
	return &Bill{
		HourlyCost: dollars(plan.HourlyCost + staticCost(scenario) + reservations + s.Fees - s.Covered), Fees: dollars(s.Fees), Covered: dollars(s.Covered),
		Commitments: lo.Map(s.Lines, func(l cost.Line, _ int) Commitment {
			return Commitment{l.ID, l.Scope().String(), dollars(l.HourlyFee), dollars(l.Utilisation()), dollars(s.Coverage(l)), dollars(l.Idle())}
		}),
	}
}

// or returns the bill's cost, or with no bill the list cost.
func (b *Bill) or(list float64) float64 {
	if b == nil {
		return list
	}
	return b.HourlyCost
}

func (b *Bill) section() section {
	if b == nil {
		return section{}
	}
	s := section{title: "Commitments", table: [][]string{{"Name", "Scope", "$/hour", "Used", "Coverage", "Idle $/hour"}}, numeric: []int{2, 3, 4, 5}}
	for _, c := range lo.Subset(b.Commitments, 0, maxLines) {
		s.table = append(s.table, []string{
			c.Name, c.Scope, fmt.Sprintf("%.4f", c.HourlyFee), fmt.Sprintf("%.1f%%", 100*c.Utilisation), fmt.Sprintf("%.1f%%", 100*c.Coverage), fmt.Sprintf("%.4f", c.IdleHourlyCost),
		})
	}
	if more := len(b.Commitments) - maxLines; more > 0 {
		s.lines = []string{fmt.Sprintf("The JSON has %d more.", more)}
	}
	return s
}
