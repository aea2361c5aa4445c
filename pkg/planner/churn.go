package planner

import (
	"math"

	"github.com/samber/lo"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
)

// Where demand churns, the room that a small node lacks is soon wanted, and a large node cannot be given back in part.
const (
	// lumpiness is what each doubling of a large node's size adds to its price.
	lumpiness = 0.1
	// A node is small below a grain: so many vCPUs for the root of its NodePool's, and at most largestGrain.
	grainFactor, largestGrain = 1.2, 16
)

// market is the offerings of one capacity type in one NodePool.
type market struct {
	pool         *pool
	capacityType string
}

// shortfall is how much less an offering costs than a grain of its kind does at best. It is zero unless demand churns.
func (m *model) shortfall(o *offering) float64 {
	if !m.in.Churning {
		return 0
	}
	if m.grains == nil {
		m.grains = m.priceGrains()
	}
	return max(0, m.grains[market{o.pool, o.capacityType}]-o.price)
}

func (m *model) priceGrains() map[market]float64 {
	sizes := lo.SliceToMap(m.pools, func(p *pool) (*pool, float64) {
		cpus := lo.SumBy(m.in.Nodes, func(n Node) int64 {
			return lo.Ternary(n.Labels[karpv1.NodePoolLabelKey] == p.name, vCPUs(n.Capacity), 0)
		})
		return p, min(grainFactor*math.Sqrt(float64(cpus)), largestGrain)
	})
	grains := map[market]float64{}
	for i := range m.offerings {
		o := &m.offerings[i]
		price := sizes[o.pool] * o.price / float64(max(o.vCPUs, 1))
		if least, ok := grains[market{o.pool, o.capacityType}]; !ok || price < least {
			grains[market{o.pool, o.capacityType}] = price
		}
	}
	return grains
}

// effort cuts the work on a packing that churn will soon undo.
func (m *model) effort(work int) int { return lo.Ternary(m.in.Churning, work/10, work) }
