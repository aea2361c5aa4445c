package planner

import (
	"cmp"
	"slices"
	"strings"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// offering is one thing that a NodePool can launch, with every label that pods ask about settled.
type offering struct {
	*machine
	source             *cloudprovider.Offering
	variant            int
	zone, capacityType string
	// price is what plans compare: with the surcharge and any premium.
	price float64
	// room is what is left for pods after DaemonSets.
	room pack.Vector
	uses []pack.Use
}

// machine is an instance type in a NodePool.
type machine struct {
	pool        *pool
	it          *cloudprovider.InstanceType
	index       int
	allocatable corev1.ResourceList
	empty       pack.Vector // allocatable, as a vector
	exotic      bool
	offerings   []int
}

// stage is a run of offerings that a pod tries together: those of the NodePools
// with one weight, and within them first the ordinary, then metal and accelerators.
type stage struct {
	start, end int
	// reach is the end of this weight's offerings.
	reach int
}

// The AWS provider's names for what it launches only where nothing else fits.
const instanceSizeLabel = "karpenter.k8s.aws/instance-size"

var accelerators = []corev1.ResourceName{"nvidia.com/gpu", "amd.com/gpu", "aws.amazon.com/neuron", "aws.amazon.com/neuroncore", "habana.ai/gaudi"}

func isExotic(it *cloudprovider.InstanceType) bool {
	size, _ := onlyValue(it.Requirements[instanceSizeLabel])
	return strings.Contains(size, "metal") || accelerated(it.Capacity)
}

func accelerated(capacity corev1.ResourceList) bool {
	return slices.ContainsFunc(accelerators, func(name corev1.ResourceName) bool {
		q := capacity[name]
		return !q.IsZero()
	})
}

func onlyValue(r *scheduling.Requirement) (string, bool) {
	if r == nil || r.Len() != 1 {
		return "", false
	}
	return r.Values()[0], true
}

func (o *offering) id() cost.Offering {
	return cost.Offering{InstanceType: o.it.Name, Zone: o.zone, CapacityType: o.capacityType}
}

// hourly is what a node of the offering costs.
func (o *offering) hourly() float64 { return o.pool.policy.Hourly(o.source.Price) }

// lastResort is true for exotic offerings, unless they are reserved and so already paid for.
func (o *offering) lastResort() bool {
	return o.exotic && o.capacityType != karpv1.CapacityTypeReserved
}

func (m *model) listOfferings() {
	asked := m.askedLabels()
	all := make([]offering, 0, 4096)
	for _, p := range m.pools {
		p.vary(asked)
		all = m.appendOfferings(all, p)
	}
	order := make([]*offering, len(all))
	for i := range all {
		order[i] = &all[i]
	}
	slices.SortFunc(order, func(a, b *offering) int {
		if c := compareStages(a, b); c != 0 {
			return c
		}
		if a.price != b.price {
			return cmp.Compare(a.price, b.price)
		}
		return cmp.Or(strings.Compare(a.pool.name, b.pool.name), strings.Compare(a.it.Name, b.it.Name), strings.Compare(a.zone, b.zone),
			strings.Compare(a.capacityType, b.capacityType), a.variant-b.variant, strings.Compare(a.reservation(), b.reservation()))
	})
	m.offerings = make([]offering, len(all))
	for i, o := range order {
		m.offerings[i], o.offerings = *o, append(o.offerings, i)
		if i == 0 || compareStages(order[i-1], o) != 0 {
			m.stages = append(m.stages, stage{start: i})
		}
		m.stages[len(m.stages)-1].end = i + 1
	}
	for i := range m.stages {
		s := &m.stages[i]
		if s.reach = s.end; i+1 < len(m.stages) && m.offerings[s.end].pool.weight == m.offerings[s.start].pool.weight {
			s.reach = m.stages[i+1].end
		}
	}
}

func compareStages(a, b *offering) int {
	switch {
	case a.pool.weight != b.pool.weight:
		return cmp.Compare(b.pool.weight, a.pool.weight)
	case a.lastResort() == b.lastResort():
		return 0
	case a.lastResort():
		return 1
	}
	return -1
}

func (m *model) appendOfferings(all []offering, p *pool) []offering {
	wanted := p.requirements.Values()
	zones, capacityTypes := known{allowed: p.requirements.Get(corev1.LabelTopologyZone)}, known{allowed: p.requirements.Get(karpv1.CapacityTypeLabelKey)}
	var others []*scheduling.Requirement // on the labels that offerings have besides those two
	for _, it := range p.InstanceTypes {
		if cpu := it.Capacity[corev1.ResourceCPU]; cpu.AsApproximateFloat64() > p.policy.MaxCPU || !admits(wanted, it.Requirements) {
			continue
		}
		for _, group := range it.AllocatableOfferingsList() {
			if overReserved(group.Allocatable) {
				continue // the kubelet would reserve more than there is
			}
			var mach *machine
			for _, o := range group.Offerings {
				capacityType, ok := capacityTypes.of(o.Requirements[karpv1.CapacityTypeLabelKey])
				if !ok {
					continue
				}
				if others == nil || capacityType == karpv1.CapacityTypeReserved {
					others = lo.Filter(wanted, func(r *scheduling.Requirement, _ int) bool {
						return (o.Requirements.Has(r.Key) || slices.Contains(others, r)) && r != zones.allowed && r != capacityTypes.allowed
					})
				}
				zone, ok := zones.of(o.Requirements[corev1.LabelTopologyZone])
				if !ok || !admits(others, o.Requirements) {
					continue
				}
				if mach == nil {
					mach = m.newMachine(p, it, group.Allocatable)
				}
				id := cost.Offering{InstanceType: it.Name, Zone: zone, CapacityType: capacityType}
				for v := range p.variants {
					all = append(all, offering{
						machine: mach, source: o, variant: v, zone: id.Zone, capacityType: id.CapacityType, price: p.policy.Hourly(o.Price) + m.in.Premiums[id],
					})
				}
			}
		}
	}
	return all
}

func overReserved(allocatable corev1.ResourceList) bool {
	return allocatable.Cpu().Sign() < 0 || allocatable.Memory().Sign() < 0 || allocatable.StorageEphemeral().Sign() < 0
}

func (m *model) newMachine(p *pool, it *cloudprovider.InstanceType, allocatable corev1.ResourceList) *machine {
	m.machines++
	return &machine{
		pool: p, it: it, index: m.machines - 1, allocatable: allocatable, exotic: isExotic(it),
		empty: m.room(allocatable, func(driver string) (int, bool) {
			limit, ok := p.AttachLimits[it.Name]
			return limit, ok && driver == EBSDriver
		}),
	}
}

// known reads a label with few values without allocating for each offering.
type known struct {
	allowed *scheduling.Requirement
	values  []string
}

// of returns the label's value, and whether it is allowed.
func (k *known) of(r *scheduling.Requirement) (string, bool) {
	if r == nil {
		return "", true
	}
	i := slices.IndexFunc(k.values, r.Has)
	if i < 0 {
		value, _ := onlyValue(r)
		i, k.values = len(k.values), append(k.values, value)
	}
	return k.values[i], k.allowed.Has(k.values[i])
}

func (o *offering) reservation() string {
	if o.capacityType != karpv1.CapacityTypeReserved {
		return ""
	}
	id, _ := onlyValue(o.source.Requirements[cloudprovider.ReservationIDLabel])
	return id
}
