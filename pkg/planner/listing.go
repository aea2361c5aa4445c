package planner

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// Memo remembers what plans have read from one Pool's instance types, which must then not be changed in place.
// The zero value is ready, and it is safe for concurrent use.
type Memo struct {
	mu sync.Mutex
	// rules is what the NodePool allowed when the listings were made.
	rules    string
	listings map[*cloudprovider.InstanceType][]listing
}

// listing is the offerings of an instance type that a NodePool allows and that have the same allocatable.
type listing struct {
	it          *cloudprovider.InstanceType
	allocatable corev1.ResourceList
	basics      pack.Vector // of allocatable
	vCPUs       int64
	exotic      bool
	sales       []sale
}

type sale struct {
	source             *cloudprovider.Offering
	zone, capacityType string
}

// listings returns those of all the pool's instance types.
func (p *pool) listings() []*listing {
	memo := lo.CoalesceOrEmpty(p.Memo, &Memo{})
	memo.mu.Lock()
	defer memo.mu.Unlock()
	r := &typeReader{
		maxCPU: p.policy.MaxCPU, wanted: lo.Map(slices.Sorted(maps.Keys(p.requirements)), func(key string, _ int) *scheduling.Requirement { return p.requirements[key] }),
		zones: known{allowed: p.requirements.Get(corev1.LabelTopologyZone)}, capacityTypes: known{allowed: p.requirements.Get(karpv1.CapacityTypeLabelKey)},
	}
	rules := fmt.Sprint(r.maxCPU, lo.Map(r.wanted, func(w *scheduling.Requirement, _ int) string { return requirementKey(w) }))
	if rules != memo.rules || len(memo.listings) > 4*len(p.InstanceTypes) {
		memo.rules, memo.listings = rules, make(map[*cloudprovider.InstanceType][]listing, len(p.InstanceTypes))
	}
	all := make([]*listing, 0, len(p.InstanceTypes))
	for _, it := range p.InstanceTypes {
		own, ok := memo.listings[it]
		if !ok {
			own = r.read(it)
			memo.listings[it] = own
		}
		for i := range own {
			all = append(all, &own[i])
		}
	}
	return all
}

// typeReader holds what a NodePool asks of instance types and their offerings.
type typeReader struct {
	maxCPU               float64
	wanted               []*scheduling.Requirement
	zones, capacityTypes known
	// others are on the labels that offerings have besides those two.
	others []*scheduling.Requirement
}

func (r *typeReader) read(it *cloudprovider.InstanceType) (listings []listing) {
	if cpu := it.Capacity[corev1.ResourceCPU]; cpu.AsApproximateFloat64() > r.maxCPU || !admits(r.wanted, it.Requirements) {
		return nil
	}
	for _, group := range it.AllocatableOfferingsList() {
		if sales := lo.FilterMap(group.Offerings, r.sale); len(sales) > 0 && !overReserved(group.Allocatable) {
			listings = append(listings, listing{
				it: it, allocatable: group.Allocatable, basics: vector(basics, group.Allocatable), vCPUs: vCPUs(it.Capacity), exotic: isExotic(it), sales: sales,
			})
		}
	}
	return listings
}

func (r *typeReader) sale(o *cloudprovider.Offering, _ int) (sale, bool) {
	capacityType, ok := r.capacityTypes.of(o.Requirements[karpv1.CapacityTypeLabelKey])
	if !ok {
		return sale{}, false
	}
	if r.others == nil || capacityType == karpv1.CapacityTypeReserved {
		r.others = lo.Filter(r.wanted, func(w *scheduling.Requirement, _ int) bool {
			return (o.Requirements.Has(w.Key) || slices.Contains(r.others, w)) && w != r.zones.allowed && w != r.capacityTypes.allowed
		})
	}
	zone, ok := r.zones.of(o.Requirements[corev1.LabelTopologyZone])
	return sale{o, zone, capacityType}, ok && admits(r.others, o.Requirements)
}

// overReserved reports whether the kubelet would reserve more than there is.
func overReserved(allocatable corev1.ResourceList) bool {
	return allocatable.Cpu().Sign() < 0 || allocatable.Memory().Sign() < 0 || allocatable.StorageEphemeral().Sign() < 0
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
