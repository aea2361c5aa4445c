package simulation

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	"sigs.k8s.io/karpenter/pkg/utils/resources"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
	"github.com/cluster-orch/cluster-orch/pkg/shortage"
)

// market is EC2's offerings, as the AWS provider lists them.
type market struct {
	pools []planner.Pool
	// offerings is in a fixed order, and listPrices holds what each cost at the start.
	offerings          []cost.Offering
	listPrices, prices map[cost.Offering]float64
	// listed is pools with the prices of now, or nil if one has changed since.
	listed []planner.Pool
}

// AddPool adds a NodePool. The caller may change it later, but not to allow more instance types.
func (s *Simulation) AddPool(pool planner.Pool) {
	m := &s.market
	allowed := scheduling.NewNodeSelectorRequirementsWithMinValues(pool.NodePool.Spec.Template.Spec.Requirements...)
	pool.InstanceTypes = lo.Filter(pool.InstanceTypes, func(it *cloudprovider.InstanceType, _ int) bool { return it.Requirements.Intersects(allowed) == nil })
	m.listPrices = lo.CoalesceMapOrEmpty(m.listPrices)
	for _, it := range pool.InstanceTypes {
		for _, o := range it.Offerings {
			if key := fleet.OfferingOf(it, o); !lo.HasKey(m.listPrices, key) {
				m.offerings, m.listPrices[key] = append(m.offerings, key), o.Price
			}
		}
	}
	m.pools, m.prices, m.listed = append(m.pools, pool), lo.Assign(m.listPrices, m.prices), nil
	s.stir()
}

// Reprice sets every offering's price from the one that it had at the start. The next search comes without delay.
func (s *Simulation) Reprice(price func(o cost.Offering, start float64) float64) {
	for _, o := range s.market.offerings {
		s.market.prices[o] = price(o, s.market.listPrices[o])
	}
	s.market.listed, s.autoscaler.repriced = nil, true
}

// Jitter puts each spot price at random within a fraction of the one that it had at the start.
func (s *Simulation) Jitter(fraction float64) {
	s.Reprice(func(o cost.Offering, start float64) float64 {
		if o.CapacityType != karpv1.CapacityTypeSpot {
			return start
		}
		return start * (1 + fraction*(2*s.random.Float64()-1))
	})
}

func (m *market) list() []planner.Pool {
	if m.listed != nil {
		return m.listed
	}
	for _, pool := range m.pools {
		pool.InstanceTypes = lo.Map(pool.InstanceTypes, func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType {
			offerings := lo.Map(it.Offerings, func(o *cloudprovider.Offering, _ int) *cloudprovider.Offering {
				now := *o
				now.Price = m.prices[fleet.OfferingOf(it, o)]
				return &now
			})
			return &cloudprovider.InstanceType{Name: it.Name, Requirements: it.Requirements, Offerings: offerings, Capacity: it.Capacity, Overhead: it.Overhead}
		})
		pool.Memo = &planner.Memo{}
		m.listed = append(m.listed, pool)
	}
	return m.listed
}

func (m *market) pool(name string) planner.Pool {
	pool, _ := lo.Find(m.list(), func(p planner.Pool) bool { return p.NodePool.Name == name })
	return pool
}

// choice is an offering with its instance type.
type choice struct {
	*cloudprovider.Offering
	instanceType *cloudprovider.InstanceType
}

// choices lists what a claim allows, cheapest first. Like the provider, it asks for spot alone if it can.
func (m *market) choices(claim *karpv1.NodeClaim, shuns func(cost.Offering) bool) []choice {
	allowed := scheduling.NewNodeSelectorRequirementsWithMinValues(claim.Spec.Requirements...)
	limit, unlimited := strconv.ParseFloat(claim.Annotations[v1alpha1.MaxPrice], 64)
	var all []choice
	names := allowed.Get(corev1.LabelInstanceTypeStable)
	for _, it := range m.pool(claim.Labels[karpv1.NodePoolLabelKey]).InstanceTypes {
		if !names.Has(it.Name) || it.Requirements.Intersects(allowed) != nil || !resources.Fits(claim.Spec.Resources.Requests, it.Allocatable()) {
			continue
		}
		for _, o := range it.Offerings {
			if o.Available && (unlimited != nil || o.Price <= limit) && o.Requirements.Intersects(allowed) == nil && !shuns(fleet.OfferingOf(it, o)) {
				all = append(all, choice{o, it})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b choice) int { return cmp.Compare(a.Price, b.Price) })
	return lo.CoalesceSliceOrEmpty(lo.Filter(all, func(c choice, _ int) bool { return c.CapacityType() == karpv1.CapacityTypeSpot }), all)
}

// buy makes one fleet request for what the shortages leave of a claim's choices, and records its reply.
func (s *Simulation) buy(claim *karpv1.NodeClaim) (choice, bool) {
	if s.stock != nil {
		return s.stock.cloud.buy(claim)
	}
	ledger, pool := s.autoscaler.shortages, claim.Labels[karpv1.NodePoolLabelKey]
	state := ledger.At(s.now)
	blocked := state.Blocker(nil)
	choices := lo.Reject(s.market.choices(claim, func(cost.Offering) bool { return false }), func(c choice, _ int) bool {
		return fleet.Excludes(claim, c.id()) || blocked(c.id(), c.cpus()) || claim.Annotations[v1alpha1.LastResort] == "" && state.Shuns(pool, c.id(), c.cpus())
	})
	if len(choices) == 0 {
		return choice{}, false
	}
	reply := shortage.Reply{Lane: shortage.LaneOf(pool, choices[0].id())}
	bought, ok := s.ask(choices, func(c choice) {
		reply.Refusals = append(reply.Refusals, shortage.Outcome{Code: shortage.NoCapacity, InstanceType: c.instanceType.Name, Zone: c.Zone(), CPUs: c.cpus()})
	})
	if ok {
		reply.Launched = &shortage.Outcome{InstanceType: bought.instanceType.Name, Zone: bought.Zone(), CPUs: bought.cpus()}
	}
	ledger.Record(reply, s.now)
	return bought, ok
}

// ask is a fleet request. EC2 sells the first choice that it has.
func (s *Simulation) ask(choices []choice, refuse func(choice)) (choice, bool) {
	bought, ok := lo.Find(choices, func(c choice) bool {
		soldOut := s.SoldOut != nil && s.SoldOut(c.id())
		if soldOut {
			refuse(c)
		}
		return !soldOut
	})
	s.Fleets = append(s.Fleets, Fleet{At: s.now, Offerings: lo.Map(choices, func(c choice, _ int) cost.Offering { return c.id() }), Refused: !ok})
	return bought, ok
}

func (c choice) id() cost.Offering { return fleet.OfferingOf(c.instanceType, c.Offering) }
func (c choice) cpus() int64       { return c.instanceType.Capacity.Cpu().Value() }

// labels are those that the provider gives an instance: every requirement with one value.
func (c choice) labels() map[string]string {
	labels := map[string]string{}
	for _, requirements := range []scheduling.Requirements{c.instanceType.Requirements, c.Requirements} {
		for key, r := range requirements {
			if r.Len() == 1 {
				labels[key] = r.Any()
			}
		}
	}
	return labels
}
