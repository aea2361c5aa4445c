package planner

import (
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// model is an Input compiled to numbers.
//
// A site is a place where a pod could go. Sites are numbered: first the
// offerings, then the input's nodes. A pack.Set of sites answers "where may this pod go?".
type model struct {
	in *Input
	// resources names the entries of every pack.Vector. Pods come first, then CPU and memory.
	resources []corev1.ResourceName

	pools     []*pool
	offerings []offering // by stage, then price
	stages    []stage
	quotas    []quota
	priced    []pack.Offer
	grains    map[market]float64 // see shortfall
	// useful, if set, holds the only offerings that any demand could need.
	useful pack.Set
	// frugal bars stand-ins that take more of a NodePool's limits than the planned offering.
	frugal bool
	// moving is set if pods that have a node may be planned again.
	moving bool

	classes   []*class
	pending   []*class    // those with pods in in.Groups
	daemons   []*class    // one for each of in.Daemons
	residents [][]tenancy // for each node

	tallies  []*tally
	counters int // host counters handed out; the tallies have the first

	sites
	spotPools
	commitments
}

// tenancy is some pods of one class on a node.
type tenancy struct {
	class *class
	count int
}

const (
	cpuIndex     = 1
	attachPrefix = "attach/"
	// plenty stands for no limit, and is the most that any one amount counts for.
	plenty = int64(1) << 50
)

// basics are the first resources of every model.
var basics = []corev1.ResourceName{corev1.ResourcePods, corev1.ResourceCPU, corev1.ResourceMemory}

func compile(in *Input, moving bool) (*model, error) {
	m := &model{in: in, moving: moving}
	if err := m.readPools(); err != nil {
		return nil, err
	}
	m.limited = m.needsDiversity()
	m.buildClasses()
	m.listOfferings()
	m.indexSites()
	m.subtractDaemons()
	m.setQuotas()
	m.readCommitments()
	m.numberSpotPools()
	m.buildTallies()
	return m, nil
}

// nameResources fixes the vectors' entries: those that some class asks for.
func (m *model) nameResources() {
	m.resources = slices.Clone(basics)
	extra := map[corev1.ResourceName]bool{}
	for _, c := range m.classes {
		for name := range c.requests {
			if !slices.Contains(m.resources, name) {
				extra[name] = true
			}
		}
	}
	m.resources = append(m.resources, slices.Sorted(maps.Keys(extra))...)
	for _, c := range m.classes {
		c.size = vector(m.resources, c.requests)
	}
}

func amount(name corev1.ResourceName, q resource.Quantity) int64 {
	switch v := q.AsApproximateFloat64(); {
	case math.Abs(v) > float64(plenty)/1000 && (name == corev1.ResourceCPU || math.Abs(v) > float64(plenty)):
		return int64(math.Copysign(float64(plenty), v))
	case name == corev1.ResourceCPU:
		return q.MilliValue()
	default:
		return q.Value()
	}
}

func quantity(name corev1.ResourceName, v int64) resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(v, resource.DecimalSI)
	case name == corev1.ResourceMemory, name == corev1.ResourceEphemeralStorage, strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix):
		return *resource.NewQuantity(v, resource.BinarySI)
	default:
		return *resource.NewQuantity(v, resource.DecimalSI)
	}
}

func vector(resources []corev1.ResourceName, list corev1.ResourceList) pack.Vector {
	v := make(pack.Vector, len(resources))
	for d, name := range resources {
		if q, ok := list[name]; ok {
			v[d] = amount(name, q)
		}
	}
	return v
}

// room is the vector for a node's allocatable. A driver with no attach limit has plenty.
func (m *model) room(allocatable corev1.ResourceList, attachLimit func(driver string) (int, bool)) pack.Vector {
	v := vector(m.resources, allocatable)
	for d, name := range m.resources {
		if driver, ok := strings.CutPrefix(string(name), attachPrefix); ok {
			v[d] = 1 << 20
			if limit, ok := attachLimit(driver); ok {
				v[d] = int64(limit)
			}
		}
	}
	return v
}

// list turns a vector back into resources, without the volume attachments.
func (m *model) list(v pack.Vector) corev1.ResourceList {
	list := make(corev1.ResourceList, len(v))
	for d, name := range m.resources {
		if v[d] > 0 && !strings.HasPrefix(string(name), attachPrefix) {
			list[name] = quantity(name, v[d])
		}
	}
	return list
}
