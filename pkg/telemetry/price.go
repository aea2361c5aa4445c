package telemetry

import (
	"cmp"
	"slices"
	"time"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/catalog"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// Prices is what instances cost.
type Prices struct {
	*catalog.Catalog
	// Commitments may be out of their terms. What they leave to others is not this cluster's to pay.
	Commitments []cost.Commitment
}

// Price is a node's, in dollars an hour.
type Price struct {
	// HourlyCost is what is paid, with its part of any commitment. OnDemandCost is the same instance's on-demand.
	HourlyCost   float64 `json:"hourlyCost"`
	OnDemandCost float64 `json:"onDemandHourlyCost"`
	// Covered is the fraction that commitments pay for.
	Covered float64 `json:"covered"`
	// Estimated is set for a guess, and Unknown if there is not even that.
	Estimated bool `json:"estimated"`
	Unknown   bool `json:"unpriced"`
}

// Commitment is how one fares now. The fractions are of the whole, and the rest is in dollars an hour.
type Commitment struct {
	Name        string    `json:"name"`
	Scope       string    `json:"scope"`
	End         time.Time `json:"end,omitzero"`
	HourlyFee   float64   `json:"hourlyFee"`
	Utilisation float64   `json:"utilisation"`
	Elsewhere   float64   `json:"elsewhere"`
	// Covered is the on-demand price of what it covers here, and Idle what the unused part of this cluster's share costs.
	Covered float64 `json:"coveredHourlyCost"`
	Idle    float64 `json:"idleHourlyCost"`
}

// list is an offering's price before commitments. A capacity reservation is billed as on-demand.
func (p Prices) list(o cost.Offering) Price {
	onDemand, ok := p.OnDemand[o.InstanceType]
	price := Price{HourlyCost: onDemand, OnDemandCost: onDemand, Estimated: ok && p.OnDemandRegion != p.Region, Unknown: !ok}
	if o.CapacityType == karpv1.CapacityTypeSpot {
		spot, known := p.Spot[o.InstanceType][o.Zone]
		if !known {
			spot = catalog.SpotEstimate(onDemand)
		}
		price = Price{HourlyCost: spot, OnDemandCost: max(onDemand, spot), Estimated: p.SpotEstimated || !known && ok, Unknown: !known && !ok}
	}
	return price
}

// usage is an instance's hours as a commitment sees them, if one could cover it.
func (p Prices) usage(o cost.Offering, platform string, hours float64) (cost.Usage, bool) {
	u := cost.Usage{InstanceType: o.InstanceType, Zone: o.Zone, Platform: platform, Price: p.OnDemand[o.InstanceType], Hours: hours}
	return u, len(p.Commitments) > 0 && o.CapacityType != karpv1.CapacityTypeSpot && u.Price > 0
}

// price sets each node's price, and what the cluster costs. The used part of all fees is shared among the covered nodes by their on-demand prices.
func (c *Cluster) price(p Prices) {
	s := cost.NewLedger(cost.InForce(p.Commitments, c.Time, 1)).Settle(lo.FilterMap(c.Nodes, func(n Node, _ int) (cost.Usage, bool) { return p.usage(n.Offering, n.platform, 1) }))
	var used float64
	for _, line := range s.Lines {
		perUnit := line.HourlyFee / max(line.Amount(), 1e-12)
		used, c.HourlyCost = used+perUnit*line.Used, c.HourlyCost+perUnit*line.Left
		c.Commitments = append(c.Commitments, Commitment{
			Name: line.ID, Scope: line.Scope().String(), End: line.End, HourlyFee: line.HourlyFee,
			Utilisation: line.Utilisation(), Elsewhere: line.Elsewhere, Covered: line.Covered, Idle: perUnit * line.Left,
		})
	}
	slices.SortFunc(c.Commitments, func(a, b Commitment) int { return cmp.Or(cmp.Compare(b.Idle, a.Idle), cmp.Compare(a.Name, b.Name)) })
	for _, n := range lo.ToSlicePtr(c.Nodes) {
		n.Price = p.list(n.Offering)
		if u, ok := p.usage(n.Offering, n.platform, 1); ok && s.Covered > 0 {
			n.Covered = s.Share(u)
			n.HourlyCost *= 1 - n.Covered + n.Covered*used/s.Covered
		}
		c.HourlyCost += n.HourlyCost
	}
}

// IdleCommitments is what the cluster's share of the commitments costs beyond what its nodes use, in dollars an hour.
func (c *Cluster) IdleCommitments() float64 {
	return lo.SumBy(c.Commitments, func(m Commitment) float64 { return m.Idle })
}
