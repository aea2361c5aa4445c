package planner

import (
	"cmp"
	"slices"
	"strings"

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
	return strings.Contains(size, "metal") || slices.ContainsFunc(accelerators, func(name corev1.ResourceName) bool {
		q := it.Capacity[name]
		return !q.IsZero()
	})
}

func onlyValue(r *scheduling.Requirement) (string, bool) {
	if r == nil || r.Len() != 1 {
		return "", false
	}
	return r.Values()[0], true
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
	var zones, capacityTypes known
	for _, it := range p.InstanceTypes {
		if !admits(wanted, it.Requirements) || it.Capacity.Cpu().AsApproximateFloat64() > p.policy.MaxCPU {
			continue
		}
		for _, group := range it.AllocatableOfferingsList() {
			if overReserved(group.Allocatable) {
				continue // the kubelet would reserve more than there is
			}
			var mach *machine
			for _, o := range group.Offerings {
				if !admits(wanted, o.Requirements) {
					continue
				}
				if mach == nil {
					mach = m.newMachine(p, it, group.Allocatable)
				}
				id := cost.Offering{InstanceType: it.Name, Zone: zones.of(o.Requirements[corev1.LabelTopologyZone]), CapacityType: capacityTypes.of(o.Requirements[karpv1.CapacityTypeLabelKey])}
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
type known []string

func (k *known) of(r *scheduling.Requirement) string {
	if r == nil {
		return ""
	}
	if i := slices.IndexFunc(*k, r.Has); i >= 0 {
		return (*k)[i]
	}
	value, _ := onlyValue(r)
	*k = append(*k, value)
	return value
}

func (o *offering) reservation() string {
	if o.capacityType != karpv1.CapacityTypeReserved {
		return ""
	}
	id, _ := onlyValue(o.source.Requirements[cloudprovider.ReservationIDLabel])
	return id
}

// ownLabel returns a label that differs between the offerings of one machine.
// settled is false if the label is not one of those.
func (o *offering) ownLabel(key string) (value string, present, settled bool) {
	switch key {
	case corev1.LabelTopologyZone:
		return o.zone, true, true
	case karpv1.CapacityTypeLabelKey:
		return o.capacityType, true, true
	}
	if value, ok := o.pool.variants[o.variant][key]; ok {
		return value, true, true
	}
	r, settled := o.source.Requirements[key]
	value, present = onlyValue(r)
	return value, present, settled
}

func (mach *machine) label(key string) (string, bool) {
	if key == corev1.LabelHostname {
		return "(new node)", true
	}
	r, ok := mach.it.Requirements[key]
	if !ok {
		r = mach.pool.requirements[key]
	}
	if r != nil && r.Len() > 1 && r.Operator() == corev1.NodeSelectorOpIn {
		if values := allowedValues(r, mach.pool.requirements.Get(key)); len(values) > 0 {
			return values[0], true
		}
	}
	return onlyValue(r)
}

// labels returns those of a node launched from the offering.
func (o *offering) labels() map[string]string {
	labels := make(map[string]string, len(o.it.Requirements)+len(o.pool.requirements))
	for _, source := range [...]scheduling.Requirements{o.pool.requirements, o.it.Requirements, o.source.Requirements} {
		for key := range source {
			value, present, settled := o.ownLabel(key)
			if !settled {
				value, present = o.label(key)
			}
			if present {
				labels[key] = value
			}
		}
	}
	return labels
}

// subtractDaemons takes the DaemonSets' requests out of each offering's room.
func (m *model) subtractDaemons() {
	dims := len(m.resources)
	rooms := make(pack.Vector, len(m.offerings)*dims)
	for i := range m.offerings {
		o := &m.offerings[i]
		o.room = rooms[i*dims : (i+1)*dims]
		copy(o.room, o.empty)
	}
	for _, d := range m.daemons {
		m.daemonSites = append(m.daemonSites, m.required(d.Group).Keep(m.tolerated(d.Pod, true)))
		for i := range m.daemonSites[len(m.daemonSites)-1].Between(0, len(m.offerings)) {
			m.offerings[i].room.Add(d.size, -1)
		}
	}
}
