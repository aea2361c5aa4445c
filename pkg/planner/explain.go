package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/samber/lo"
	"sigs.k8s.io/karpenter/pkg/scheduling"
)

// Explain says, for each NodePool, how many offerings can hold one pod of
// in.Groups[group], or what rules them all out. There is one line for each NodePool.
func Explain(in Input, group int) string {
	g := in.Groups[group]
	g.Count = 1
	in.Groups = []Group{g}
	m, err := compile(&in, false)
	if err != nil {
		return err.Error()
	}
	return strings.Join(newState(m).explain(m.pending[0]), "\n")
}

func (s *state) explain(c *class) []string {
	if len(s.pools) == 0 {
		return []string{"there is no NodePool that launches nodes for pods"}
	}
	return lo.Map(s.pools, func(p *pool, _ int) string {
		sites, obstacle := s.sift(c, p)
		if obstacle != "" {
			return fmt.Sprintf("NodePool %s: %s", p.name, strings.Replace(obstacle, "NodePool "+p.name, "it", 1))
		}
		best := &s.offerings[sites[0]]
		return fmt.Sprintf("NodePool %s: %d offering(s) can hold one pod, from %s (%s) at $%.4f/h", p.name, len(sites), best.it.Name, best.capacityType, best.hourly())
	})
}

// sift narrows a pool's offerings by one constraint after another, and names the one that leaves none.
func (s *state) sift(c *class, p *pool) (sites []int, obstacle string) {
	for i := range s.offerings {
		if s.offerings[i].pool == p {
			sites = append(sites, i)
		}
	}
	if len(sites) == 0 {
		return nil, "no available offering meets its requirements"
	}
	narrow := func(keep func(site int) bool) bool {
		kept := lo.Filter(sites, func(site, _ int) bool { return keep(site) })
		if len(kept) > 0 {
			sites = kept
		}
		return len(kept) > 0
	}
	if !s.tolerated(c.Pod, true).Has(sites[0]) {
		taint, _ := lo.Find(s.taints, func(g taintGroup) bool {
			return g.sites.Has(sites[0]) && (scheduling.Taints{g.taint}).ToleratesPod(c.Pod) != nil
		})
		return nil, "the pod does not tolerate the taint " + taint.taint.ToString()
	}
	for _, source := range []struct {
		name  string
		terms [][]*scheduling.Requirement
	}{{"node selector", [][]*scheduling.Requirement{selectorOf(c.Pod)}}, {"node affinity", requiredTermsOf(c.Pod)}, {"volume topology", volumeTermsOf(c.Group)}} {
		if narrow(s.meetingAny(source.terms).Has) {
			continue
		}
		for _, r := range source.terms[0] {
			if !narrow(s.meeting(r).Has) {
				return nil, fmt.Sprintf("no available offering meets the pod's %s: %s", source.name, r)
			}
		}
	}
	last := lo.LastOrEmpty(s.ladder(c))
	if !narrow(last.allowed.Has) {
		return nil, "a DaemonSet uses the pod's host port"
	}
	for d, name := range s.resources {
		most := lo.Max(lo.Map(sites, func(site, _ int) int64 { return s.offerings[site].room[d] }))
		if !narrow(func(site int) bool { return s.offerings[site].room[d] >= c.size[d] }) {
			want, have := quantity(name, c.size[d]), quantity(name, max(most, 0))
			return nil, fmt.Sprintf("the pod requests %s %s, and the most that a suitable offering has after DaemonSets is %s", &want, name, &have)
		}
	}
	if q := s.offerings[sites[0]].shortOf(s.quotaLeft, 1); !narrow(func(site int) bool { return s.offerings[site].shortOf(s.quotaLeft, 1) < 0 }) {
		return nil, s.quotas[q].spent
	}
	v := newVariety(p)
	for _, site := range sites {
		v.add(s.offerings[site].machine)
	}
	if k := v.lacking(); k >= 0 && !s.in.RelaxMinValues {
		return nil, fmt.Sprintf("minValues asks for %d values of %s, and the types that suit the pod have %d", *p.minValues[k].MinValues, p.minValues[k].Key, len(v.seen[k]))
	}
	return sites, ""
}

// whyUnplaced gives the reason that some pods of a class have no place, and whether it lies with other pods.
func (a *attempt) whyUnplaced(c *class) (reason string, tangled bool) {
	last := lo.LastOrEmpty(a.ladder(c))
	if _, limited := a.most[last]; !limited {
		if reason := a.objection(last); reason != "" {
			return reason, true
		}
	}
	lines := a.explain(c)
	if slices.ContainsFunc(a.pools, func(p *pool) bool { _, obstacle := a.sift(c, p); return obstacle == "" }) {
		// Something could still be launched, but not where the other pods of the class need it.
		for i := range last.allowed.Between(0, len(a.offerings)) {
			if q := a.offerings[i].shortOf(a.quotaLeft, 1); q >= 0 && a.offerings[i].room.Holds(c.size) {
				return a.quotas[q].spent, false
			}
		}
		return "no suitable offering is left within the NodePools' limits and minValues", true
	}
	return strings.Join(lines, "; "), false
}

// objection names the term that keeps a rung's pods off the offerings that could hold them.
func (a *attempt) objection(r *rung) string {
	first := a.cheapest(*r.allowed, 0, r.size)
	if first < 0 {
		return ""
	}
	if t, ok := r.follows(); ok {
		return fmt.Sprintf("no node has room and meets the pod's %s", t.constraint)
	}
	switch i := a.objector(r, a.domains(r), first); {
	case i == len(r.held):
		return "another pod's required anti-affinity rules out every domain where a node could be launched"
	case i >= 0:
		return fmt.Sprintf("no domain where a node could be launched meets the pod's %s", r.held[i].constraint)
	}
	return ""
}
