package planner

import (
	"fmt"
	"maps"
	"slices"

	"github.com/samber/lo"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// tally counts the pods that one selector matches, by the domains of one topology key.
type tally struct {
	// index is also the tally's host counter.
	index int
	// column is nil for the hostname, where each node is its own domain.
	column *column
	// counted holds the sites where a pod counts.
	counted *pack.Set
	classes []*class // those matched
	// offset is where its figures start in a state, and width how many domains it has.
	offset, width int
}

// term is a constraint of one class, with the tally that it reads.
type term struct {
	constraint
	tally *tally
	self  bool // the tally counts the class itself
}

func (m *model) buildTallies() {
	type label struct{ key, value string }
	var byLabel map[label][]*class
	candidates := func(selector labels.Selector) []*class {
		if byLabel == nil {
			byLabel = map[label][]*class{}
			for _, c := range m.classes {
				for key, value := range c.Pod.Labels {
					byLabel[label{key, value}] = append(byLabel[label{key, value}], c)
				}
			}
		}
		fewest := m.classes
		requirements, _ := selector.Requirements()
		for _, r := range requirements {
			if value, ok := selector.RequiresExactMatch(r.Key()); ok && len(byLabel[label{r.Key(), value}]) < len(fewest) {
				fewest = byLabel[label{r.Key(), value}]
			}
		}
		return fewest
	}
	byKey := map[string]*tally{}
	for _, c := range m.classes {
		for con := range constraintsOf(c.Pod) {
			if con.soft && m.in.IgnorePreferences {
				continue
			}
			selector, counted := podSelector(con, c.Pod), m.countedSites(con, c.Pod)
			inScope, scope := m.namespaces(con, c.Pod)
			key := fmt.Sprintf("%s|%t|%t|%s|%s|%p", con.key, con.soft, con.selector == nil, selector, scope, counted)
			t, ok := byKey[key]
			if !ok {
				t = &tally{index: len(m.tallies), counted: counted}
				if con.key != corev1.LabelHostname {
					t.column = m.column(con.key)
				}
				for _, other := range candidates(selector) {
					if inScope(other.Pod.Namespace) && selector.Matches(labels.Set(other.Pod.Labels)) {
						t.classes, other.matches = append(t.classes, other), append(other.matches, t)
					}
				}
				byKey[key], m.tallies = t, append(m.tallies, t)
			}
			c.terms = append(c.terms, term{con, t, slices.Contains(c.matches, t)})
		}
	}
	m.counters = len(m.tallies)
	ports := map[corev1.ContainerPort]int{}
	for _, c := range m.classes {
		c.stay = m.portRules(c, ports)
		for _, t := range c.matches {
			if t.column == nil {
				c.stay = append(c.stay, pack.Rule{Counter: t.index, Adds: 1, Limit: pack.NoLimit})
			}
		}
		for _, t := range c.terms {
			if t.kind == antiAffinity && !t.soft {
				c.stay = t.limit(c.stay)
			}
		}
	}
}

// limit adds to rules what the term allows on one host.
func (t term) limit(rules pack.Rules) pack.Rules {
	if t.tally.column != nil || t.kind == affinity {
		return rules
	}
	most := lo.Ternary(t.self, 1, 0)
	if t.kind == spread {
		most = int(t.spread.MaxSkew) // a new node is always possible, so the emptiest host has none
	}
	return rules.With(pack.Rules{{Counter: t.tally.index, Limit: most}}, 1)
}

// portRules turns host ports into counters. Each port has one for each address,
// one for the wildcard address, and one for all of them together.
func (m *model) portRules(c *class, counters map[corev1.ContainerPort]int) (rules pack.Rules) {
	counter := func(p corev1.ContainerPort, ip string) int {
		p.HostIP = ip
		if _, ok := counters[p]; !ok {
			counters[p], m.counters = m.counters, m.counters+1
		}
		return counters[p]
	}
	for _, p := range lo.Uniq(c.ports) {
		rules = rules.With(pack.Rules{{Counter: counter(p, p.HostIP), Adds: 1, Limit: 1}, {Counter: counter(p, "any"), Adds: 1, Limit: pack.NoLimit}}, 1)
	}
	for _, p := range c.ports {
		if all := counter(p, "any"); p.HostIP == "" {
			rules = rules.With(pack.Rules{{Counter: all, Limit: rules.Count(all)}}, 1)
		}
	}
	return rules
}

func podSelector(con constraint, owner *corev1.Pod) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(con.selector)
	if err != nil || con.selector == nil {
		return labels.Nothing()
	}
	add := func(keys []string, op selection.Operator) {
		for _, key := range keys {
			if value, ok := owner.Labels[key]; ok {
				if r, err := labels.NewRequirement(key, op, []string{value}); err == nil {
					selector = selector.Add(*r)
				}
			}
		}
	}
	add(con.matchKeys, selection.In)
	add(con.mismatchKeys, selection.NotIn)
	return selector
}

// namespaces returns a test for the namespaces that a constraint looks at, and a name for them.
func (m *model) namespaces(con constraint, owner *corev1.Pod) (func(string) bool, string) {
	if con.pod == nil || (len(con.pod.Namespaces) == 0 && con.pod.NamespaceSelector == nil) {
		return func(ns string) bool { return ns == owner.Namespace }, owner.Namespace
	}
	selector := podSelector(constraint{selector: con.pod.NamespaceSelector}, owner)
	return func(ns string) bool {
		own := labels.Set{corev1.LabelMetadataName: ns}
		maps.Copy(own, m.in.Namespaces[ns])
		return slices.Contains(con.pod.Namespaces, ns) || selector.Matches(own)
	}, fmt.Sprint(con.pod.Namespaces, con.pod.NamespaceSelector == nil, selector)
}

// countedSites applies a spread's inclusion policies.
func (m *model) countedSites(con constraint, owner *corev1.Pod) *pack.Set {
	counted := m.all.Clone()
	if con.kind == spread && con.key != corev1.LabelHostname {
		if lo.FromPtr(con.spread.NodeAffinityPolicy) != corev1.NodeInclusionPolicyIgnore {
			counted = m.selected(owner)
		}
		if lo.FromPtr(con.spread.NodeTaintsPolicy) == corev1.NodeInclusionPolicyHonor {
			counted.Keep(m.tolerated(owner, true))
		}
	}
	return m.intern(counted)
}
