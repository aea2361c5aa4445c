package planner

import (
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

// The labels that say how a node is billed, besides Kubernetes' and Karpenter's own.
const (
	tenancyLabel       = "karpenter.k8s.aws/instance-tenancy"
	nodeGroupTypeLabel = "eks.amazonaws.com/capacityType"
)

// Usage lists what the input's nodes and capacity reservations put on the bill at on-demand prices.
func Usage(in Input) []cost.Usage {
	nodes, slots := usageOf(&in)
	return append(lo.Filter(nodes, func(u cost.Usage, _ int) bool { return u.Hours > 0 }), slots...)
}

func usageOf(in *Input) (nodes, slots []cost.Usage) {
	prices, free := map[string]float64{}, map[string]bool{}
	for _, pool := range in.Pools {
		for _, it := range pool.InstanceTypes {
			for _, o := range it.Offerings {
				if o.ReservationCapacity > 0 && !free[o.ReservationID()] {
					free[o.ReservationID()] = true
					slots = append(slots, cost.Usage{InstanceType: it.Name, Zone: o.Zone(), Hours: float64(o.ReservationCapacity), Empty: true})
				} else if prices[it.Name] == 0 && isOnDemand(o) {
					prices[it.Name] = o.Price
				}
			}
		}
	}
	nodes = make([]cost.Usage, len(in.Nodes))
	for i, n := range in.Nodes {
		o := cost.OfferingOf(n.Labels)
		u := cost.Usage{InstanceType: o.InstanceType, Zone: o.Zone, Platform: cost.PlatformOf(n.Labels[corev1.LabelOSStable], n.Labels[tenancyLabel]), Price: prices[o.InstanceType], Hours: 1}
		switch {
		case o.CapacityType == karpv1.CapacityTypeReserved && !n.Unlaunched:
			slots = append(slots, u)
		case !n.Leaving && u.Price > 0 && (o.CapacityType == karpv1.CapacityTypeOnDemand || n.Labels[nodeGroupTypeLabel] == "ON_DEMAND"):
			nodes[i] = u
		}
	}
	return nodes, lo.FilterMap(slots, func(u cost.Usage, _ int) (cost.Usage, bool) {
		u.Price = prices[u.InstanceType]
		return u, u.Price > 0
	})
}

func isOnDemand(o *cloudprovider.Offering) bool {
	return o.Requirements.Get(karpv1.CapacityTypeLabelKey).Has(karpv1.CapacityTypeOnDemand)
}

// CoveredShares gives, for each node, the fraction of its price that commitments cover. It is nil if there are none.
func CoveredShares(in Input) []float64 {
	if len(in.Commitments) == 0 {
		return nil
	}
	nodes, slots := usageOf(&in)
	statement := cost.NewLedger(in.Commitments).Settle(append(slots, nodes...))
	return lo.Map(nodes, func(u cost.Usage, _ int) float64 { return statement.Share(u) })
}
