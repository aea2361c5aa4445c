package planner

import (
	"cmp"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"
	podutils "sigs.k8s.io/karpenter/pkg/utils/pod"
)

// Unmodelled returns the groups that [Solve] cannot place, by index, with the
// reason for each: those with a constraint that it does not model, and those
// tied to them by selectors. Karpenter's own scheduler should place them first.
func Unmodelled(in Input) map[int]string {
	m := &model{in: &in}
	if m.readPools() != nil {
		return nil
	}
	// Most inputs can be cleared without compiling them.
	open := slices.ContainsFunc(m.pools, func(p *pool) bool { return p.hasOpenLabel() })
	if !open && !slices.ContainsFunc(in.Groups, func(g Group) bool {
		return podutils.HasDRARequirements(g.Pod) || (g.Pod.Spec.Affinity != nil && g.Pod.Spec.Affinity.PodAffinity != nil)
	}) {
		return nil
	}
	m, _ = compile(&in, false)
	m.markUnmodelled()
	reasons := map[int]string{}
	for _, c := range m.pending {
		for _, share := range c.members {
			if c.unmodelled != "" {
				reasons[share.Group] = c.unmodelled
			}
		}
	}
	return reasons
}

// hasOpenLabel reports whether the NodePool lets claims choose the value of a label of its own.
func (p *pool) hasOpenLabel() bool {
	return lo.SomeBy(lo.Keys(p.requirements), func(key string) bool { return len(p.choices(key, nil)) > 0 })
}

func (m *model) markUnmodelled() {
	for _, c := range m.pending {
		c.unmodelled = m.unmodelled(c)
	}
	for _, c := range m.tiedTo(lo.Filter(m.pending, func(c *class, _ int) bool { return c.unmodelled != "" })) {
		c.unmodelled = cmp.Or(c.unmodelled, "a selector ties it to a pod that the planner does not model")
	}
}

// tiedTo returns the classes with the pending ones that selectors tie to them, directly or not.
func (m *model) tiedTo(classes []*class) []*class {
	if len(classes) == 0 {
		return nil
	}
	readers := map[*tally][]*class{}
	for _, c := range m.pending {
		for _, t := range c.terms {
			readers[t.tally] = append(readers[t.tally], c)
		}
	}
	seen := lo.Keyify(classes)
	for i := 0; i < len(classes); i++ {
		tied := lo.FlatMap(classes[i].terms, func(t term, _ int) []*class { return t.tally.classes })
		for _, t := range classes[i].matches {
			tied = append(tied, readers[t]...)
		}
		for _, c := range tied {
			if c.count > 0 && !lo.HasKey(seen, c) {
				seen[c], classes = struct{}{}, append(classes, c)
			}
		}
	}
	return classes
}

func (m *model) unmodelled(c *class) string {
	if podutils.HasDRARequirements(c.Pod) {
		return "it claims devices through dynamic resource allocation"
	}
	if lo.CountBy(c.terms, func(t term) bool { return t.kind == affinity && !t.soft }) > 1 {
		return "it has several required pod affinity terms"
	}
	if follows := lo.CountBy(c.terms, func(t term) bool { return t.kind == affinity && t.key == corev1.LabelHostname }); follows > 1 ||
		(follows == 1 && (lo.SomeBy(c.terms, func(t term) bool { return t.tally.column != nil }) || lo.SomeBy(c.matches, func(t *tally) bool { return t.column != nil }))) {
		return "it combines pod affinity by hostname with another constraint between pods"
	}
	for _, p := range m.pools {
		for _, key := range p.tooOpen {
			if lo.SomeBy(c.terms, func(t term) bool { return t.key == key }) || lo.SomeBy(nodeRequirementsOf(c.Group), func(r *scheduling.Requirement) bool { return r.Key == key }) {
				return "NodePool " + p.name + " leaves too many values of " + key + " open"
			}
		}
	}
	return ""
}
