package pack

import (
	"cmp"
	"slices"
	"sync"
)

// workers is how many searches run side by side. It is fixed, so that the
// answer does not depend on the machine.
const workers = 2

// shareable is the least work for which another search is worth starting.
const shareable = 20_000

// Solve returns the nodes to buy. They hold all the items,
// unless quotas or spreads have no room for some. The problem is not changed.
func Solve(p *Problem) []Node {
	nodes := cheapestNodes(p)
	if p.Diversity != nil {
		nodes = diversify(p, nodes)
	}
	return nodes
}

func cheapestNodes(p *Problem) []Node {
	if len(p.Items) == 0 {
		return nil
	}
	m := newMarket(p)
	if len(m.offers) == 0 {
		return nil
	}
	nodes, ok := newSearch(m, 0).exact(p.Work)
	if !ok {
		results := make([]outcome, min(workers, 1+p.Work/shareable))
		var wg sync.WaitGroup
		for w := range results {
			wg.Go(func() { results[w] = newSearch(m, w).run(p.Work, w) })
		}
		wg.Wait()
		best := results[0]
		for _, r := range results[1:] {
			if r.beats(best) {
				best = r
			}
		}
		nodes = best.nodes
	}
	slices.SortStableFunc(nodes, func(a, b Node) int { return cmp.Compare(b.Offer, a.Offer) })
	for i := range nodes {
		nodes[i].Offer = m.source[nodes[i].Offer]
	}
	return nodes
}

// Useful returns the offers that [Solve] would consider, and the pooled ones that have fewer than
// depth betters. No smaller demand for the same kinds of item needs another.
func Useful(p *Problem, depth int) Set {
	useful := NewSet(len(p.Offers))
	m, _ := undominated(p, depth)
	for _, o := range m.source {
		useful.Add(o)
	}
	return useful
}

func (s *search) run(work, worker int) outcome {
	s.estimate()
	best := s.judge(s.construct(nil))
	values := slices.Clone(s.value)
	consider := func(nodes []Node) {
		if out := s.judge(nodes); out.beats(best) {
			best = out
			copy(values, s.value)
		}
	}
	if best.missing != nil {
		s.ration(consider)
	} else if worker == 0 && work > 0 && s.repeats(best.nodes) {
		consider(s.construct(s.generate(best.nodes, work*2/3)))
	} else {
		for last, each := best.nodes, s.work; s.work+each < work/(4-worker); each = max(each, 1) {
			s.correct(last)
			s.reset(nil)
			last = s.construct(nil)
			consider(last)
		}
	}
	copy(s.value, values)
	s.reset(best.nodes)
	// What no quota had room for stays out, so that every repack has the same pods.
	clear(s.left)
	best.nodes = s.improve(best.nodes, max(work, s.work+work/4))
	best.cost = s.cost(best.nodes)
	return best
}
