package pack

import (
	"math"
	"slices"
)

// outcome is a set of nodes and how good it is.
type outcome struct {
	nodes []Node
	cost  float64
	// missing is what the units left out would cost elsewhere, by rank; nil if there are none.
	missing []float64
}

func (s *search) cost(nodes []Node) (sum float64) {
	for _, n := range nodes {
		sum += s.offers[n.Offer].Price
	}
	return sum
}

// judge describes the nodes, which must be the ones bought.
func (s *search) judge(nodes []Node) outcome {
	out := outcome{nodes: nodes, cost: s.cost(nodes)}
	for i, it := range s.problem.Items {
		if s.left[i] == 0 {
			continue
		}
		out.missing = append(out.missing, make([]float64, max(0, it.Rank+1-len(out.missing)))...)
		elsewhere := 1.5 * it.Size.Worth(s.fluid)
		if it.Final {
			elsewhere = 1e6 * float64(it.Size[0])
		}
		out.missing[it.Rank] += elsewhere * float64(s.left[i])
	}
	return out
}

func (a outcome) beats(b outcome) bool {
	if len(a.missing) != len(b.missing) {
		return len(a.missing) < len(b.missing)
	}
	for rank, missing := range slices.Backward(a.missing) {
		if rank == 0 {
			return a.cost+missing < b.cost+b.missing[0]
		}
		if missing != b.missing[rank] {
			return missing < b.missing[rank]
		}
	}
	return a.cost < b.cost
}

// ration builds plans for when quotas have no room for every item: with higher
// ranks first and, for items that have nowhere else to go, with rising tolls,
// which favour the nodes that do the most with their quota.
func (s *search) ration(consider func([]Node)) {
	tolls := []float64{0}
	if slices.ContainsFunc(s.problem.Items, func(it Item) bool { return it.Final }) {
		tolls = []float64{0, 1, 1e9}
	}
	values := slices.Clone(s.value)
	for _, toll := range tolls {
		s.toll = toll * s.demand.Worth(s.prices)
		for i, it := range s.problem.Items {
			s.value[i] = values[i] * math.Pow(1e3, float64(min(it.Rank, 50)))
			if it.Final && toll > 0 {
				s.value[i] *= 10
			}
		}
		s.reset(nil)
		consider(s.construct(nil))
	}
	s.toll = 0
}

func (s *search) tolled(offer int) float64 {
	price := s.offers[offer].Price
	if s.toll > 0 {
		for _, u := range s.offers[offer].Uses {
			price += s.toll * float64(u.PerNode) / float64(max(s.problem.Quotas[u.Quota], 1))
		}
	}
	return price
}
