package planner

import (
	"encoding/binary"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/karpenter/pkg/scheduling"

	"github.com/cluster-orch/cluster-orch/pkg/planner/internal/pack"
)

// sites indexes the offerings and nodes by their labels and taints. All but all and taints fill in on first use.
type sites struct {
	machines    int
	all         pack.Set
	taints      []taintGroup
	daemonSites []pack.Set // for each daemon

	columns   map[string]*column
	matching  map[string]pack.Set
	tolerable map[string]pack.Set
	interned  map[string]*pack.Set
	fluids    map[*pack.Set]func(load pack.Vector) float64 // see fluidCost
	cells     map[string][]*pack.Set
}

// taintGroup is the sites with one taint.
type taintGroup struct {
	taint corev1.Taint
	sites pack.Set
}

// column is one label's value at every site.
type column struct {
	key string
	// domain indexes values, for each site. Zero means that the label is absent.
	domain []int32
	values []string
}

func (m *model) siteCount() int { return len(m.offerings) + len(m.in.Nodes) }

func (m *model) nodeSite(node int) int { return len(m.offerings) + node }

func (m *model) indexSites() {
	m.columns, m.matching, m.tolerable = map[string]*column{}, map[string]pack.Set{}, map[string]pack.Set{}
	m.interned, m.cells = map[string]*pack.Set{}, map[string][]*pack.Set{}
	m.all, m.fluids = pack.NewSet(m.siteCount()), map[*pack.Set]func(pack.Vector) float64{}
	groups := map[corev1.Taint]int{}
	add := func(site int, taints []corev1.Taint) {
		m.all.Add(site)
		for _, t := range taints {
			t.TimeAdded = nil
			g, ok := groups[t]
			if !ok {
				g, groups[t] = len(m.taints), len(m.taints)
				m.taints = append(m.taints, taintGroup{t, pack.NewSet(m.siteCount())})
			}
			m.taints[g].sites.Add(site)
		}
	}
	for i := range m.offerings {
		add(i, m.offerings[i].pool.NodePool.Spec.Template.Spec.Taints)
	}
	for n := range m.in.Nodes {
		add(m.nodeSite(n), m.in.Nodes[n].Taints)
	}
}

func (m *model) column(key string) *column {
	if c, ok := m.columns[key]; ok {
		return c
	}
	c := &column{key: key, domain: make([]int32, m.siteCount()), values: []string{""}}
	ids := map[string]int32{}
	idOf := func(value string, present bool) int32 {
		if present && ids[value] == 0 {
			ids[value] = int32(len(c.values))
			c.values = append(c.values, value)
		} else if !present {
			return 0
		}
		return ids[value]
	}
	byMachine := slices.Repeat([]int32{-1}, m.machines)
	for i := range m.offerings {
		o := &m.offerings[i]
		if value, present, settled := o.ownLabel(key); settled {
			c.domain[i] = idOf(value, present)
			continue
		}
		if byMachine[o.index] < 0 {
			byMachine[o.index] = idOf(o.label(key))
		}
		c.domain[i] = byMachine[o.index]
	}
	for n := range m.in.Nodes {
		value, present := m.in.Nodes[n].Labels[key]
		if !present && key == corev1.LabelHostname {
			value, present = m.in.Nodes[n].Name, true
		}
		c.domain[m.nodeSite(n)] = idOf(value, present)
	}
	m.columns[key] = c
	return c
}

func requirementKey(r *scheduling.Requirement) string {
	values := r.Values()
	slices.Sort(values)
	return r.String() + "\x00" + strings.Join(values, "\x00") // String cuts long lists short
}

// meeting returns the sites that meet a requirement. The caller must not change the set.
func (m *model) meeting(r *scheduling.Requirement) pack.Set {
	key := requirementKey(r)
	if set, ok := m.matching[key]; ok {
		return set
	}
	c := m.column(r.Key)
	ok := make([]bool, len(c.values))
	for id, value := range c.values {
		ok[id] = r.Has(value)
	}
	ok[0] = allowsAbsence(r)
	set := pack.NewSet(m.siteCount())
	for site, id := range c.domain {
		if ok[id] {
			set.Add(site)
		}
	}
	m.matching[key] = set
	return set
}

// meetingAll returns a new set of the sites that meet every requirement.
func (m *model) meetingAll(requirements []*scheduling.Requirement) pack.Set {
	set := m.all.Clone()
	for _, r := range requirements {
		set.Keep(m.meeting(r))
	}
	return set
}

// meetingAny returns a new set of the sites that meet one of the alternatives, or all sites if there are none.
func (m *model) meetingAny(alternatives [][]*scheduling.Requirement) pack.Set {
	if len(alternatives) == 0 {
		return m.all.Clone()
	}
	set := pack.NewSet(m.siteCount())
	for _, requirements := range alternatives {
		set.Join(m.meetingAll(requirements))
	}
	return set
}

// selected returns a new set of the sites that a pod's node selector and required node affinity allow.
func (m *model) selected(pod *corev1.Pod) pack.Set {
	return m.meetingAll(selectorOf(pod)).Keep(m.meetingAny(requiredTermsOf(pod)))
}

// required is selected, narrowed to where the pod's volumes attach.
func (m *model) required(g *Group) pack.Set {
	return m.selected(g.Pod).Keep(m.meetingAny(volumeTermsOf(g)))
}

// tolerated returns the sites whose taints a pod tolerates. If lenient,
// PreferNoSchedule counts as tolerated. The caller must not change the set.
func (m *model) tolerated(pod *corev1.Pod, lenient bool) pack.Set {
	if len(m.taints) == 0 {
		return m.all
	}
	var k keyer
	k.flag(lenient)
	k.tolerations(pod.Spec.Tolerations)
	set, ok := m.tolerable[string(k.buffer)]
	if !ok {
		set = m.all.Clone()
		for _, g := range m.taints {
			if (!lenient || g.taint.Effect != corev1.TaintEffectPreferNoSchedule) && (scheduling.Taints{g.taint}).ToleratesPod(pod) != nil {
				set.Drop(g.sites)
			}
		}
		m.tolerable[string(k.buffer)] = set
	}
	return set
}

// intern returns the one shared copy of a set.
func (m *model) intern(set pack.Set) *pack.Set {
	key := make([]byte, 0, 8*len(set))
	for _, word := range set {
		key = binary.LittleEndian.AppendUint64(key, word)
	}
	shared, ok := m.interned[string(key)]
	if !ok {
		shared = &set
		m.interned[string(key)] = shared
	}
	return shared
}
