package fleet

import (
	"iter"
	"slices"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// OfferingOf names one of an instance type's offerings.
func OfferingOf(it *cloudprovider.InstanceType, o *cloudprovider.Offering) cost.Offering {
	return cost.Offering{InstanceType: it.Name, Zone: o.Zone(), CapacityType: o.CapacityType()}
}

// Allowed yields the offerings that each pool's NodePool allows, whether or not they are available now.
func Allowed(pools []planner.Pool) iter.Seq2[*cloudprovider.InstanceType, *cloudprovider.Offering] {
	return func(yield func(*cloudprovider.InstanceType, *cloudprovider.Offering) bool) {
		for _, pool := range pools {
			allowed := planner.Requirements(pool.NodePool)
			for _, it := range pool.InstanceTypes {
				for _, o := range lo.Ternary(it.Requirements.Intersects(allowed) == nil, it.Offerings, nil) {
					if o.Requirements.Intersects(allowed) == nil && !yield(it, o) {
						return
					}
				}
			}
		}
	}
}

// Premiums prices the risk of each spot offering of a cluster's Pools, for planner.Input.
func Premiums(c *Cluster) map[cost.Offering]float64 { return join(c).riskPremiums() }

func (v *view) riskPremiums() map[cost.Offering]float64 {
	risks, premiums := v.memory().Risks(v.Now), map[cost.Offering]float64{}
	hit := lo.SliceToMap(lo.Keys(risks), func(o cost.Offering) (string, bool) { return o.InstanceType, true })
	for _, pool := range v.Pools {
		for _, it := range pool.InstanceTypes {
			for _, offering := range lo.Ternary(hit[it.Name] || len(v.Advice.Bands)+len(v.Advice.Scores) > 0, it.Offerings, nil) {
				if o := OfferingOf(it, offering); o.CapacityType == karpv1.CapacityTypeSpot {
					premiums[o] = max(premiums[o], offering.Price*v.Settings.RiskWeight*(risks[o]+v.Advice.Risk(o)))
				}
			}
		}
	}
	return premiums
}

// unblocked returns the pools without the offerings that EC2 has lately refused, and whether there were any.
func (v *view) unblocked(pools []planner.Pool) ([]planner.Pool, bool) {
	if len(v.Shortages.Blocks) == 0 {
		return pools, false
	}
	return without(pools, func(p planner.Pool) func(cost.Offering, int64) bool {
		return v.Shortages.Blocker(lo.GroupByMap(p.Subnets, func(s planner.Subnet) (string, string) { return s.Zone, s.ID }))
	})
}

// unshunned is like unblocked, for the offerings that are barred or presumed to be sold out.
func (v *view) unshunned(pools []planner.Pool, barred map[cost.Offering]bool) ([]planner.Pool, bool) {
	if len(v.Shortages.Doubts)+len(barred) == 0 {
		return pools, false
	}
	return without(pools, func(p planner.Pool) func(cost.Offering, int64) bool {
		return func(o cost.Offering, cpus int64) bool {
			return barred[o] || v.Shortages.Shuns(p.NodePool.Name, o, cpus)
		}
	})
}

func without(pools []planner.Pool, test func(planner.Pool) func(o cost.Offering, cpus int64) bool) (_ []planner.Pool, changed bool) {
	return lo.Map(pools, func(p planner.Pool, _ int) planner.Pool {
		out := test(p)
		p.InstanceTypes = lo.Map(p.InstanceTypes, func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType {
			var offerings cloudprovider.Offerings
			for i, o := range it.Offerings {
				if o.Available && out(OfferingOf(it, o), it.Capacity.Cpu().Value()) {
					if offerings == nil {
						offerings = slices.Clone(it.Offerings)
					}
					offerings[i] = new(*o)
					offerings[i].Available = false
				}
			}
			if offerings == nil {
				return it
			}
			changed = true
			return WithOfferings(it, offerings)
		})
		return p
	}), changed
}

// WithOfferings returns a shallow copy of an instance type that has other offerings.
func WithOfferings(it *cloudprovider.InstanceType, offerings cloudprovider.Offerings) *cloudprovider.InstanceType {
	other := &cloudprovider.InstanceType{Name: it.Name, Requirements: it.Requirements, Offerings: offerings, Capacity: it.Capacity, Overhead: it.Overhead, DynamicResources: it.DynamicResources}
	if it.IsCapacityOverlayApplied() {
		other.ApplyCapacityOverlay(nil)
	}
	return other
}
