package planner

import (
	"maps"
	"math"
	"slices"

	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// state is what changes as pods are placed. A search for moves copies it for
// each try, so the large parts hold no pointers.
type state struct {
	*model
	free      pack.Vector // of all nodes, one after another
	closed    pack.Set    // by node
	vacated   pack.Set    // by node
	quotaLeft []int64
	// poolCPUs is by spot pool. diverse is set if new nodes are to respect the input's Diversity.
	poolCPUs []int64
	diverse  bool
	figures  []int // of all tallies; see countsOf
	// ordered is the usage of the nodes that earlier moves buy.
	ordered []cost.Usage
	// gone holds nodes that must go, and so take with them a domain that nothing else is in.
	gone []int
	// hosts is shared between copies. Each keeps its own changes in changedHosts.
	hosts        []pack.Host
	changedHosts map[int]pack.Host
}

// counts is a tally's figures. The slices are by domain, and empty for the hostname.
type counts struct {
	total   *int
	matched []int
	// repelling counts the pods that have the tally in a required anti-affinity.
	repelling []int
}

func (s *state) countsOf(t *tally) counts {
	own := s.figures[t.offset:]
	return counts{&own[0], own[1 : 1+t.width], own[1+t.width : 1+2*t.width]}
}

func (s *state) host(node int) pack.Host {
	if host, ok := s.changedHosts[node]; ok {
		return host
	}
	return s.hosts[node]
}

func newState(m *model) *state {
	s := &state{
		model: m, hosts: make([]pack.Host, len(m.in.Nodes)), changedHosts: map[int]pack.Host{}, closed: pack.NewSet(len(m.in.Nodes)),
		quotaLeft: lo.Map(m.quotas, func(q quota, _ int) int64 { return q.left }),
		vacated:   pack.NewSet(len(m.in.Nodes)), poolCPUs: slices.Clone(m.held), diverse: m.limited,
	}
	for _, t := range m.tallies {
		t.offset, t.width = len(s.figures), len(lo.FromPtr(t.column).values)
		s.figures = append(s.figures, make([]int, 1+2*t.width)...)
	}
	for n := range m.in.Nodes {
		node := &m.in.Nodes[n]
		free := m.room(node.Allocatable, func(driver string) (int, bool) {
			limit, ok := node.AttachLimits[driver]
			return limit, ok
		})
		awaited := make(pack.Vector, len(free))
		for i, d := range m.daemons {
			if m.daemonSites[i].Has(m.nodeSite(n)) {
				awaited.Add(d.size, 1)
			}
		}
		for _, t := range m.residents[n] {
			free.Add(t.class.size, -t.count)
			if t.class.daemon {
				awaited.Add(t.class.size, -t.count)
			}
			s.hosts[n] = s.hosts[n].With(t.class.stay, t.count)
			s.count(t.class, m.nodeSite(n), t.count)
		}
		for d := range free {
			s.free = append(s.free, max(0, free[d]-max(0, awaited[d])))
		}
		if node.Closed {
			s.closed.Add(n)
		}
	}
	return s
}

func (s *state) clone() *state {
	c := *s
	c.free, c.closed, c.quotaLeft = slices.Clone(s.free), s.closed.Clone(), slices.Clone(s.quotaLeft)
	c.figures, c.changedHosts = slices.Clone(s.figures), maps.Clone(s.changedHosts)
	c.vacated, c.poolCPUs = s.vacated.Clone(), slices.Clone(s.poolCPUs)
	return &c
}

func (s *state) freeOn(node int) pack.Vector {
	return s.free[node*len(s.resources) : (node+1)*len(s.resources)]
}

// count records n more pods of a class at a site.
func (s *state) count(c *class, site, n int) {
	for _, t := range c.matches {
		switch {
		case t.column == nil:
			*s.countsOf(t).total += n
		case t.counted.Has(site) && t.column.domain[site] != 0:
			*s.countsOf(t).total += n
			s.countsOf(t).matched[t.column.domain[site]] += n
		}
	}
	for _, t := range c.terms {
		if t.kind == antiAffinity && !t.soft && t.tally.column != nil {
			s.countsOf(t.tally).repelling[t.tally.column.domain[site]] += n
		}
	}
}

// roomOn is how many more pods of a rung a node can take, going by the node alone.
func (s *state) roomOn(r *rung, node int) int {
	if s.closed.Has(node) || !s.freeOn(node).Holds(r.size) {
		return 0
	}
	return min(s.freeOn(node).Times(r.size), s.host(node).Allows(r.rules))
}

// occupy puts pods on a node.
func (s *state) occupy(r *rung, node, n int) {
	s.fill(r, node, n)
	s.count(r.class, s.nodeSite(node), n)
}

// fill is occupy without the counting.
func (s *state) fill(r *rung, node, n int) {
	s.freeOn(node).Add(r.size, -n)
	if len(r.placed) > 0 {
		s.changedHosts[node] = slices.Clone(s.host(node)).With(r.placed, n)
	}
}

// domain is one that a spread is measured over. If no offering lies in it, nodes holds those that do.
type domain struct {
	index int32
	nodes []int
}

// domains lists, for each of a rung's terms, the domains that a spread is measured over.
func (s *state) domains(r *rung) [][]int32 {
	if r.domains == nil {
		r.domains = lo.Map(r.held, func(t term, _ int) []domain { return s.allDomains(r, t) })
	}
	return lo.Map(r.domains, func(all []domain, _ int) []int32 {
		return lo.FilterMap(all, func(d domain, _ int) (int32, bool) { return d.index, d.nodes == nil || !lo.Every(s.gone, d.nodes) })
	})
}

func (m *model) allDomains(r *rung, t term) (all []domain) {
	if t.kind != spread || t.tally.column == nil {
		return nil
	}
	column := t.tally.column
	offered, nodes := make([]bool, len(column.values)), make([][]int, len(column.values))
	// A domain that has no node counts only if the pod could ask for one there.
	for site := range m.selected(r.Pod).Keep(*t.tally.counted).Between(0, len(m.offerings)) {
		offered[column.domain[site]] = true
	}
	for site := range t.tally.counted.Between(len(m.offerings), m.siteCount()) {
		if d := column.domain[site]; !offered[d] {
			nodes[d] = append(nodes[d], site-len(m.offerings))
		}
	}
	for d := 1; d < len(offered); d++ {
		if offered[d] || nodes[d] != nil {
			all = append(all, domain{int32(d), nodes[d]})
		}
	}
	return all
}

// least is the count that a spread's skew is measured from.
func least(t term, matched []int, domains []int32) int {
	if len(domains) < int(lo.FromPtr(t.spread.MinDomains)) || len(domains) == 0 {
		return 0
	}
	least := math.MaxInt
	for _, d := range domains {
		least = min(least, matched[d])
	}
	return least
}

// objector returns the index of a held term that forbids one more pod at a site,
// len(r.held) if another pod's anti-affinity does, or -1. Hostnames are not looked at.
func (s *state) objector(r *rung, domains [][]int32, site int) int {
	for i, t := range r.held {
		if t.tally.column == nil {
			continue
		}
		c, domain := s.countsOf(t.tally), t.tally.column.domain[site]
		var ok bool
		switch t.kind {
		case antiAffinity:
			ok = c.matched[domain] == 0
		case affinity:
			ok = domain != 0 && (c.matched[domain] > 0 || (t.self && *c.total == 0))
		case spread:
			ok = domain != 0 && c.matched[domain]+lo.Ternary(t.self, 1, 0)-least(t, c.matched, domains[i]) <= int(t.spread.MaxSkew)
		}
		if !ok {
			return i
		}
	}
	for _, t := range r.matches {
		if t.column != nil && t.column.domain[site] != 0 && s.countsOf(t).repelling[t.column.domain[site]] > 0 {
			return len(r.held)
		}
	}
	return -1
}

// cheapest returns the first offering of a set, from start on, that can be launched for a load, or -1.
func (s *state) cheapest(set pack.Set, start int, load pack.Vector) int {
	for i := range set.Between(start, len(s.offerings)) {
		if o := &s.offerings[i]; o.room.Holds(load) && o.shortOf(s.quotaLeft, load[0]) < 0 {
			return i
		}
	}
	return -1
}
