package planner

import (
	"fmt"
	"maps"
	"slices"
	"sort"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// maxAlternatives is how many instance types a claim offers, unless minValues needs more.
const maxAlternatives = 20

// claim describes a bought node, without its pods.
func (a *attempt) claim(n bought, labels map[int]map[string]string, crowd *crowding) Claim {
	o := &a.offerings[n.offering]
	if labels[n.offering] == nil {
		labels[n.offering] = o.labels()
	}
	requests := slices.Clone(o.empty)
	requests.Add(o.room, -1)
	requests.Add(n.load, 1)
	c := Claim{
		NodePool: o.pool.name, InstanceType: o.it.Name, Zone: o.zone, CapacityType: o.capacityType,
		HourlyCost: o.hourly(), MaxPrice: o.pool.policy.MaxPrice(o.price - o.pool.policy.Surcharge),
		Labels: labels[n.offering], Taints: o.pool.NodePool.Spec.Template.Spec.Taints, Requests: a.list(requests), Allocatable: o.allocatable,
	}
	barred := crowd.bars(n)
	if c.Committed = n.covered > 0; c.Committed {
		barred, c.MaxPrice = a.losesCover(n), o.source.Price
	}
	machines, zones, v := a.alternatives(n, o.pool.policy.Hourly(c.MaxPrice), barred)
	if o.capacityType == karpv1.CapacityTypeSpot {
		var standIns []int
		standIns, c.Excluded = a.spotChoices(o, machines, zones, c.MaxPrice, barred)
		crowd.promise(n, standIns)
	}
	c.Alternatives = lo.Map(machines, func(mach *machine, _ int) *cloudprovider.InstanceType { return mach.it })

	c.Requirements = maps.Clone(o.pool.requirements)
	narrow := func(key string, values ...string) {
		c.Requirements[key] = scheduling.NewRequirement(key, corev1.NodeSelectorOpIn, values...)
	}
	narrow(corev1.LabelInstanceTypeStable, lo.Map(machines, func(mach *machine, _ int) string { return mach.it.Name })...)
	narrow(corev1.LabelTopologyZone, zones...)
	narrow(karpv1.CapacityTypeLabelKey, o.capacityType)
	for key, value := range o.pool.variants[o.variant] {
		narrow(key, value)
	}
	for _, key := range a.settledKeys(o) {
		if value, ok := c.Labels[key]; ok {
			narrow(key, value)
		}
	}
	for k, r := range o.pool.minValues {
		// A requirement may not ask for more values than it lists.
		own := *c.Requirements[r.Key]
		own.MinValues = new(max(1, min(*r.MinValues, len(v.seen[k]), own.Len())))
		c.Requirements[r.Key] = &own
	}
	c.MinValuesRelaxed = v.lacking() >= 0 && o.capacityType != karpv1.CapacityTypeReserved
	c.Reason = a.reason(n, requests, len(machines)-1)
	return c
}

// settledKeys lists the offering's own labels, other than its zone, that a claim must keep.
func (a *attempt) settledKeys(o *offering) (keys []string) {
	for key := range o.source.Requirements {
		if key == cloudprovider.ReservationIDLabel || (a.columns[key] != nil && key != corev1.LabelTopologyZone && key != zoneIDLabel) {
			keys = append(keys, key)
		}
	}
	return keys
}

const zoneIDLabel = "topology.k8s.aws/zone-id"

// alternatives returns the machines and zones that a claim may allow. EC2 may
// pick any of the machines in any of the zones, so each pair must hold the pods.
func (a *attempt) alternatives(n bought, dearest float64, barred func(offering int) bool) ([]*machine, []string, *variety) {
	planned := &a.offerings[n.offering]
	lots := n.lots()
	stage, _ := lo.Find(a.stages, func(s stage) bool { return n.offering < s.end })
	end := n.offering + sort.Search(stage.end-n.offering, func(i int) bool { return a.offerings[n.offering+i].price > dearest+1e-12 })
	v := newVariety(planned.pool)
	v.add(planned.machine)
	machines, zones := []*machine{planned.machine}, []string{planned.zone}
	if planned.capacityType == karpv1.CapacityTypeReserved {
		return machines, zones, v
	}

	near := slices.DeleteFunc(slices.Collect(a.standIns(n.offering, lots, n.load, stage.start, end)), barred)
	// The addresses of a zone that may run out are counted for the planned zone only.
	counted := func(o *offering) bool {
		return len(o.uses) > len(o.pool.NodePool.Spec.Limits)
	}
	for _, i := range near {
		if o := &a.offerings[i]; !counted(o) && !slices.Contains(zones, o.zone) {
			zones = append(zones, o.zone)
		}
	}
	unsuitable := func(mach *machine, zone string) bool {
		return slices.ContainsFunc(mach.offerings, func(i int) bool {
			o := &a.offerings[i]
			return o.zone == zone && o.variant == planned.variant && o.capacityType == planned.capacityType &&
				(!o.room.Holds(n.load) || slices.ContainsFunc(lots, func(l *lot) bool { return !l.canSwap(n.offering, i) }))
		})
	}
	zones = append(zones[:1], slices.DeleteFunc(zones[1:], func(zone string) bool { return unsuitable(planned.machine, zone) })...)
	fresh := func(o *offering) bool {
		return !slices.Contains(machines, o.machine) && slices.Contains(zones, o.zone) &&
			!slices.ContainsFunc(zones, func(zone string) bool { return unsuitable(o.machine, zone) })
	}
	extra := map[int]int64{}
	for _, i := range near {
		if o := &a.offerings[i]; len(machines) < maxAlternatives && fresh(o) && a.affordable(planned, o, extra) {
			machines = append(machines, o.machine)
			v.add(o.machine)
		}
	}
	if v.lacking() >= 0 {
		others := slices.Collect(a.standIns(n.offering, lots, n.load, 0, len(a.offerings)))
		if n.covered > 0 { // EC2 would pick a cheaper type, so those come last
			dearer, cheaper := lo.FilterReject(others, func(i, _ int) bool { return a.offerings[i].price > planned.price })
			others = append(dearer, cheaper...)
		}
		for _, i := range others {
			o := &a.offerings[i]
			if v.lacking() < 0 {
				break
			}
			if n.covered == 0 && !slices.Contains(zones, o.zone) && !v.types[o.machine] && !slices.ContainsFunc(machines, func(mach *machine) bool { return unsuitable(mach, o.zone) }) {
				zones = append(zones, o.zone)
			}
			if fresh(o) && v.add(o.machine) {
				machines = append(machines, o.machine)
				a.overdrawn = !a.affordable(planned, o, extra) || a.overdrawn
			}
		}
	}
	for q, amount := range extra {
		a.quotaLeft[q] -= amount
	}
	slices.Sort(zones)
	return machines, zones, v
}

// spotChoices sorts the pairs of a spot claim's machines and zones that are cheap enough for EC2 to pick. Those
// are excluded that are barred, too dear with their premium, or unavailable to the plan. minValues comes before the first two.
func (a *attempt) spotChoices(planned *offering, machines []*machine, zones []string, maxPrice float64, barred func(offering int) bool) (allowed []int, excluded []cost.Offering) {
	for _, mach := range machines {
		for _, source := range mach.it.Offerings {
			if source.Price <= 0 || source.Price > maxPrice || !source.Requirements.Get(karpv1.CapacityTypeLabelKey).Has(planned.capacityType) || !slices.Contains(zones, source.Zone()) {
				continue
			}
			i, ok := lo.Find(mach.offerings, func(i int) bool { return a.offerings[i].source == source && a.offerings[i].variant == planned.variant })
			if ok && (len(planned.pool.minValues) > 0 || !barred(i) && a.offerings[i].price <= planned.pool.policy.Hourly(maxPrice)+1e-9) {
				allowed = append(allowed, i)
			} else {
				excluded = append(excluded, cost.Offering{InstanceType: mach.it.Name, Zone: source.Zone(), CapacityType: planned.capacityType})
			}
		}
	}
	// An offering may be listed more than once, as for each partition of a placement group.
	return allowed, lo.Without(excluded, lo.Map(allowed, func(i, _ int) cost.Offering { return a.offerings[i].id() })...)
}

// affordable reports whether the NodePool's limits could bear another offering
// in place of the planned one, and if so notes in extra the most that this would add.
func (a *attempt) affordable(planned, other *offering, extra map[int]int64) bool {
	limits := len(planned.pool.NodePool.Spec.Limits) // they come first in uses
	for k, u := range other.uses[:limits] {
		if u.PerNode-planned.uses[k].PerNode > max(a.quotaLeft[u.Quota], 0) {
			return false
		}
	}
	for k, u := range other.uses[:limits] {
		extra[u.Quota] = max(extra[u.Quota], u.PerNode-planned.uses[k].PerNode)
	}
	return true
}

func (a *attempt) reason(n bought, requests pack.Vector, others int) string {
	o := &a.offerings[n.offering]
	percent := func(d int) int64 { return 100 * requests[d] / max(o.empty[d], 1) }
	var paid string
	if n.covered > 0 {
		paid = fmt.Sprintf(", %.0f%% of it paid by %s,", 100*n.covered, n.rooms[0].Scope)
	}
	return fmt.Sprintf("%s (%s, %s) at $%.4f/h%s is the cheapest fit for its %d pod(s), which with DaemonSets request %d%% of its CPU and %d%% of its memory; %d other type(s) may stand in",
		o.it.Name, o.capacityType, o.zone, o.hourly(), paid, n.load[0], percent(cpuIndex), percent(cpuIndex+1), others)
}

// AsNode returns the claim as an unlaunched node, to plan around it. groups are
// those of the input that the claim was planned for.
func (c Claim) AsNode(name string, groups []Group) Node {
	n := Node{Name: name, Labels: c.Labels, Allocatable: c.Allocatable, Starting: true, Unlaunched: true, Taints: c.Taints}
	for _, it := range c.Alternatives {
		if it.Name == c.InstanceType {
			n.Capacity = it.Capacity
		}
	}
	for _, share := range c.Pods {
		g := groups[share.Group]
		g.Count = share.Count
		n.Pods = append(n.Pods, g)
	}
	return n
}
