package planner

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// rung is a class with the preferences that it still insists on. As in
// Karpenter, a preference is a requirement until it cannot be met.
type rung struct {
	*class
	allowed *pack.Set
	held    []term // of class.terms
	// rules must hold on a host, and placed is what the pod then does to it.
	rules, placed pack.Rules
	domains       [][]domain // see state.domains
}

// ladder returns a class's rungs, from the strictest down, in Karpenter's order of giving way.
func (m *model) ladder(c *class) []*rung {
	if c.ladder != nil {
		return c.ladder
	}
	possible := m.required(c.Group)
	for i, d := range m.daemons {
		if len(c.ports) > 0 && d.stay.Allows(c.stay) == 0 {
			possible.Drop(m.daemonSites[i])
		}
	}
	var preferred [][]*scheduling.Requirement
	if !m.in.IgnorePreferences {
		preferred = preferredTermsOf(c.Pod)
	}
	held := slices.Clone(c.terms)
	slices.SortStableFunc(held, func(a, b term) int { return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(b.weight, a.weight)) })

	add := func(also []*scheduling.Requirement, lenient bool) {
		if len(preferred) > 0 {
			also = slices.Concat(also, preferred[0])
		}
		allowed := m.meetingAll(also).Keep(possible).Keep(m.tolerated(c.Pod, lenient))
		if n := len(c.ladder); n == 0 || len(c.ladder[n-1].held) != len(held) || !slices.Equal(*c.ladder[n-1].allowed, allowed) {
			c.ladder = append(c.ladder, newRung(c, m.intern(allowed), held))
		}
	}
	dropWhile := func(givesWay func(term) bool) {
		for i := slices.IndexFunc(held, givesWay); i >= 0; i = slices.IndexFunc(held, givesWay) {
			held = slices.Delete(slices.Clone(held), i, i+1)
			add(nil, false)
		}
	}
	// Required terms are alternatives, and users list them by preference.
	for _, required := range lo.DropRight(requiredTermsOf(c.Pod), 1) {
		add(required, false)
	}
	add(nil, false)
	dropWhile(func(t term) bool { return t.soft && t.kind != spread })
	for len(preferred) > 0 {
		preferred = preferred[1:]
		add(nil, false)
	}
	dropWhile(func(t term) bool { return t.soft })
	add(nil, true)
	return c.ladder
}

func newRung(c *class, allowed *pack.Set, held []term) *rung {
	r := &rung{class: c, allowed: allowed, held: held, rules: slices.Clone(c.stay), placed: slices.Clone(c.stay)}
	for _, t := range held {
		if r.rules = t.limit(r.rules); !t.soft {
			r.placed = t.limit(r.placed)
		}
	}
	// A pod that gave up a preference may join siblings that kept it.
	for _, t := range c.terms {
		if t.soft && t.kind != affinity && !slices.ContainsFunc(held, func(h term) bool { return h.tally == t.tally }) {
			r.rules = slices.DeleteFunc(r.rules, func(rule pack.Rule) bool { return rule.Counter == t.tally.index })
		}
	}
	return r
}

// follows returns the term, if any, that needs another pod on the same host.
func (r *rung) follows() (term, bool) {
	return lo.Find(r.held, func(t term) bool { return t.kind == affinity && t.tally.column == nil })
}
