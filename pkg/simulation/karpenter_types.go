package simulation

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/aws/karpenter-provider-aws/pkg/providers/instance/filter"
	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/controllers/disruption"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/planner"
)

// spareTypes is how many better types a spot request keeps, in case some are sold out.
const spareTypes = 4

// menu is a NodePool's instance types, less what can change none of Karpenter's decisions. That spares it most of its work.
type menu struct {
	// types has no offering that the pool forbids, and no label that neither minValues nor a pod asks about.
	types []*cloudprovider.InstanceType
	// outdone names the types that Karpenter would not buy, nor count, while all others can be had.
	outdone map[string]bool
}

func newMenu(pool planner.Pool, workloads []*Workload, spotToSpot bool) menu {
	specs := string(lo.Must(json.Marshal(lo.Map(workloads, func(w *Workload, _ int) corev1.PodSpec { return w.template.Spec }))))
	for alias, key := range karpv1.NormalizedLabels {
		specs = strings.ReplaceAll(specs, `"`+alias+`"`, `"`+key+`"`)
	}
	asked := func(key string) bool { return strings.Contains(specs, `"`+key+`"`) }
	allowed := planner.Requirements(pool.NodePool)
	trim := func(all scheduling.Requirements) scheduling.Requirements {
		return lo.PickBy(all, func(key string, _ *scheduling.Requirement) bool {
			return slices.Contains([]string{corev1.LabelInstanceTypeStable, corev1.LabelTopologyZone, karpv1.CapacityTypeLabelKey}, key) || allowed.Get(key).MinValues != nil || asked(key)
		})
	}
	m := menu{outdone: map[string]bool{}, types: lo.Map(pool.InstanceTypes, func(it *cloudprovider.InstanceType, _ int) *cloudprovider.InstanceType {
		lean := fleet.WithOfferings(it, lo.FilterMap(it.Offerings, func(o *cloudprovider.Offering, _ int) (*cloudprovider.Offering, bool) {
			trimmed := *o
			trimmed.Requirements = lo.Ternary(o.CapacityType() == karpv1.CapacityTypeReserved, o.Requirements, trim(o.Requirements))
			return &trimmed, o.Available && o.Requirements.Intersects(allowed) == nil && it.Requirements.Intersects(allowed) == nil
		}))
		lean.Requirements = trim(it.Requirements)
		return lean
	})}
	// Limits can rule out the better type, and minValues counts the worse.
	if allowed.HasMinValues() || len(pool.NodePool.Spec.Limits) > 0 {
		return m
	}
	_, exotic := filter.ExoticInstanceTypeFilter(allowed).FilterReject(pool.InstanceTypes)
	all := lo.Map(m.types, func(it *cloudprovider.InstanceType, i int) traits {
		return traitsOf(it, asked, slices.Contains(exotic, pool.InstanceTypes[i]))
	})
	enough := 1
	if allowed.Get(karpv1.CapacityTypeLabelKey).Has(karpv1.CapacityTypeSpot) {
		enough = lo.Ternary(spotToSpot, disruption.MinInstanceTypesForSpotToSpotConsolidation, spareTypes)
	}
	for i, worse := range all {
		m.outdone[m.types[i].Name] = len(worse.prices) == 0 || lo.CountBy(all, worse.outdoneBy) >= enough
	}
	return m
}

// lean returns a choice as the menu has it, so that its node gets no needless labels.
func (m menu) lean(c choice) choice {
	it, _ := lo.Find(m.types, func(it *cloudprovider.InstanceType) bool { return it.Name == c.instanceType.Name })
	o, _ := lo.Find(it.Offerings, func(o *cloudprovider.Offering) bool { return fleet.OfferingOf(it, o) == c.id() })
	return choice{o, it}
}

// traits is all that pods and the provider can tell instance types apart by.
type traits struct {
	labels string
	exotic bool
	// prices is by zone and capacity type.
	prices map[[2]string]float64
	room   amounts
}

func traitsOf(it *cloudprovider.InstanceType, asked func(key string) bool, exotic bool) traits {
	return traits{
		labels: lo.PickBy(it.Requirements, func(key string, _ *scheduling.Requirement) bool { return asked(key) }).String(), exotic: exotic,
		prices: lo.SliceToMap(it.Offerings, func(o *cloudprovider.Offering) ([2]string, float64) {
			return [2]string{o.Zone(), o.CapacityType()}, o.Price
		}),
		room: amountsOf(lo.PickBy(it.Allocatable(), func(name corev1.ResourceName, _ resource.Quantity) bool {
			return name == corev1.ResourcePods || asked(string(name))
		})),
	}
}

// outdoneBy reports whether another type holds as much, is sold in the same places, and is cheaper in each.
func (t traits) outdoneBy(other traits) bool {
	for place, price := range t.prices {
		if theirs, ok := other.prices[place]; !ok || theirs >= price {
			return false
		}
	}
	for name, amount := range t.room {
		if other.room[name] < amount {
			return false
		}
	}
	return t.labels == other.labels && len(t.prices) == len(other.prices) && (t.exotic || !other.exotic)
}
